"""Choosing the device and the precision."""

import os

import torch

from signa_scale.errors import SignaError
from signa_scale.runtime.torch_build import CUDA_13_DRIVER, Card, find_cards, install_advice

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
# Triton supports Ampere and later cards.
TRITON_CAPABILITY = (8, 0)


def choose_device(setting: str, local_rank: int = 0) -> torch.device:
    """The device for `train.device`. A GPU that torch cannot use is an error, not a CPU run."""
    if setting == "cpu":
        return torch.device("cpu")
    if not torch.cuda.is_available():
        hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
        if not hidden and (cards := find_cards()):
            raise _unusable(cards)
        if setting == "auto":
            return torch.device("cpu")
        raise SignaError(f"train.device is {setting}, but no GPU is visible. Use train.device=cpu.")
    # Under torchrun, cuda:N is the card of a machine's first rank, and the others follow it.
    index = int(setting.partition(":")[2] or 0) + local_rank
    if index >= torch.cuda.device_count():
        raise SignaError(
            f"GPU {index} was asked for, but only {torch.cuda.device_count()} can be seen. "
            "Start one process for each GPU, and check train.device and CUDA_VISIBLE_DEVICES."
        )
    capability = torch.cuda.get_device_capability(index)
    if torch.version.cuda and not _has_kernels(capability, torch.cuda.get_arch_list()):
        # Without nvidia-smi the driver's version is unknown, so it is not blamed.
        card = Card(torch.cuda.get_device_name(index), capability, CUDA_13_DRIVER)
        raise _unusable(find_cards() or [card])
    return torch.device("cuda", index)


def _has_kernels(capability: tuple[int, int], architectures: list[str]) -> bool:
    """Machine code (`sm_80`) runs within its major version; PTX (`compute_80`) on later cards."""
    for architecture in architectures:
        kind, _, number = architecture.partition("_")
        built = divmod(int(number.rstrip("af")), 10)
        if built <= capability and (kind == "compute" or built[0] == capability[0]):
            return True
    return False


def _unusable(cards: list[Card]) -> SignaError:
    return SignaError(
        f"This machine has a {cards[0].name}, but torch {torch.__version__} cannot use it. "
        f"{install_advice(cards)} To use the CPU instead, set train.device=cpu."
    )


def _cpu_has_bf16() -> bool:
    """Zen 4, Sapphire Rapids and later multiply bf16 at least twice as fast as fp32."""
    # The check is private to torch. If a release drops it, fp32 is slower but still right.
    is_supported = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    return bool(torch.backends.mkldnn.is_available() and is_supported())


def choose_precision(setting: str, device: torch.device) -> str:
    if device.type == "cpu":
        return ("bf16" if _cpu_has_bf16() else "fp32") if setting == "auto" else setting
    # Not torch.cuda.is_bf16_supported(): by default it counts a V100's slow emulation.
    native_bf16 = torch.cuda.get_device_capability(device) >= (8, 0)
    if setting == "bf16" and not native_bf16:
        raise SignaError(
            f"A {torch.cuda.get_device_name(device)} has no native bf16. Use train.precision=fp16."
        )
    if setting == "auto":
        return "bf16" if native_bf16 else "fp16"
    return setting


def supports_triton(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.get_device_capability(device) >= TRITON_CAPABILITY


def require_compiler(device: torch.device) -> None:
    if not supports_triton(device):
        raise SignaError(
            f"train.accelerate=compile needs Triton, which does not support the "
            f"{torch.cuda.get_device_name(device)}. Use train.accelerate=cuda_graphs."
        )


def is_out_of_memory(error: BaseException) -> bool:
    # Torch's CPU allocator and oneDNN raise plain RuntimeErrors.
    signs = ("can't allocate memory", "bad_alloc", "could not execute a primitive")
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or (
        isinstance(error, RuntimeError) and any(sign in str(error) for sign in signs)
    )
