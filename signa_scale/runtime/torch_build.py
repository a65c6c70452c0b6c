"""Which build of torch runs on this machine's GPUs.

`make install` runs this module before anything is installed, so it uses the standard library only.
It prints pip's arguments: `python -m signa_scale.runtime.torch_build [BUILD]`.
"""

import re
import subprocess
import sys
from typing import NamedTuple

TORCH_VERSION = "2.15.0"
LAST_CUDA_12_VERSION = "2.14.1"
INDEX = "https://download.pytorch.org/whl"
CUDA_13_DRIVER = 580


class Card(NamedTuple):
    name: str
    capability: tuple[int, ...]
    driver: int


def _query(field: str) -> list[str]:
    command = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader"]
    try:
        return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).splitlines()
    except (OSError, subprocess.CalledProcessError):
        return []


def find_cards() -> list[Card]:
    """The NVIDIA GPUs that the driver reports, whether or not torch can use them."""
    cards = [line.rsplit(", ", 1) for line in _query("name,driver_version")]
    # This is a second query because an old driver rejects the field. Its cards then count as old.
    capabilities = (_query("compute_cap") if cards else []) or [""] * len(cards)
    return [
        Card(name, tuple(map(int, re.findall(r"\d+", capability))), int(driver.split(".")[0]))
        for (name, driver), capability in zip(cards, capabilities, strict=True)
    ]


def choose_build(cards: list[Card]) -> str:
    """CUDA 12.6 covers capabilities 5.0 to 9.0. CUDA 13 starts at 7.5, and needs driver 580."""
    if not cards:
        return "cpu"
    if any(card.capability >= (10, 0) for card in cards):
        return "cu132"
    too_old = any(card.capability < (7, 5) or card.driver < CUDA_13_DRIVER for card in cards)
    return "cu126" if too_old else "cu132"


def driver_advice(cards: list[Card]) -> str:
    """A sentence if no build can run on this driver: Blackwell cards have only the CUDA 13 one."""
    if choose_build(cards) != "cu132" or cards[0].driver >= CUDA_13_DRIVER:
        return ""
    return (
        f"With torch {TORCH_VERSION}, a {cards[0].name} needs NVIDIA driver {CUDA_13_DRIVER} or "
        f"later, and this machine has {cards[0].driver}. Update the driver, or on driver 570 run "
        f"`pip install torch==2.11.0+cu128 --index-url {INDEX}/cu128`."
    )


def pip_arguments(build: str) -> str:
    if build == "cpu":
        # pip prefers the small +cpu build. Behind a mirror it takes PyPI's, which also runs there.
        return f"torch=={TORCH_VERSION} --extra-index-url {INDEX}/cpu"
    version = LAST_CUDA_12_VERSION if build == "cu126" else TORCH_VERSION
    return f"torch=={version}+{build} --index-url {INDEX}/{build}"


def install_advice(cards: list[Card]) -> str:
    build = choose_build(cards)
    return driver_advice(cards) or (
        f"Run `make install TORCH={build}`, or `pip install {pip_arguments(build)}`."
    )


if __name__ == "__main__":
    found = find_cards()
    if advice := driver_advice(found):
        print(advice, file=sys.stderr)
    print(pip_arguments(sys.argv[1] if len(sys.argv) > 1 else choose_build(found)))
