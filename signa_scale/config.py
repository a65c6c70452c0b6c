"""Settings: defaults, then a preset or YAML file, then overrides, validated once."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import yaml
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, field_validator

from signa_scale import registry
from signa_scale.disk.paths import PathLike
from signa_scale.errors import SignaError, suggestion

Count = Annotated[int, Field(ge=1)]
Settings = Mapping[str, Any]
Scaling = Literal["none", "l1", "l2", "rms", "standard", "robust"]


def _one_of(table: Mapping[str, str]) -> AfterValidator:
    def check(name: str) -> str:
        if name not in table:
            raise ValueError(f"use {' or '.join(table)}")
        return name

    return AfterValidator(check)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class ModelConfig(Section):
    encoder: Annotated[str, _one_of(registry.ENCODERS)] = "mlp"
    dim: Count = 512
    expansion: float = Field(default=1.0, gt=0)
    activation: Literal["prelu", "relu", "rrelu"] = "prelu"
    layer_norm: bool = True
    noise: Literal["dropout", "feature_masking"] = "dropout"
    dropout: float = Field(default=0.4, ge=0, le=0.99)
    hidden_dropout_scale: float = Field(default=1.0, ge=0, le=1)
    projector_hidden: Count | None = 256
    projector_out: Count | None = 256

    @property
    def hidden(self) -> int:
        return max(1, round(self.expansion * self.dim))

    def dropout_before(self, layer: int) -> float:
        return self.dropout * self.hidden_dropout_scale if layer else self.dropout

    @property
    def projector_widths(self) -> list[int]:
        hidden = [self.projector_hidden] if self.projector_hidden else []
        return [self.dim, *hidden, self.projector_out or self.dim]


class FeaturesConfig(Section):
    # None is left to the graph. A run that was saved without this key read the features.
    input: Literal["features", "spectrum"] | None = None
    binary: bool = False
    scaling: Scaling = "robust"


class LossConfig(Section):
    estimator: Annotated[str, _one_of(registry.LOSSES)] = "norm_jsd"
    temperature: float = Field(default=0.5, ge=0.02)


class SamplerConfig(Section):
    mask_rate: float = Field(default=0.4, ge=0, le=1)
    positives: int = Field(default=1, ge=0)
    negatives: Count = 1024
    fanout: tuple[int, int] = (10, 10)
    backend: Literal["builtin", "pyg"] = "builtin"

    @field_validator("fanout", mode="before")
    @classmethod
    def _split_hops(cls, value: Any) -> Any:
        if isinstance(value, str):
            return value.split(",")
        return (value, value) if isinstance(value, int) else value

    @field_validator("fanout")
    @classmethod
    def _check_hops(cls, fanout: tuple[int, int]) -> tuple[int, int]:
        if any(count < 1 and count != -1 for count in fanout):
            raise ValueError("each hop takes at least 1 neighbour, or -1 for all")
        return fanout


class TrainConfig(Section):
    steps: Count | None = None
    epochs: Count | None = None
    batch_size: Count = 512
    lr: float = Field(default=2e-3, gt=0)
    projector_lr_scale: float = Field(default=1.0, ge=0)
    vector_lr_scale: float = Field(default=1.0, ge=0)
    schedule: Literal["cosine", "constant"] = "cosine"
    warmup_steps: int = Field(default=20, ge=0)
    weight_decay: float = Field(default=0.0, ge=0)
    seed: int = Field(default=0, ge=0)
    inductive: bool | None = None
    device: str = "auto"
    precision: Literal["auto", "fp32", "fp16", "bf16"] = "auto"
    accelerate: Literal["none", "cuda_graphs", "compile"] = "none"
    checkpoint_every: Count | None = None
    validate_every: Count | None = None
    tensorboard: bool = False

    @field_validator("device")
    @classmethod
    def _check_device(cls, device: str) -> str:
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
            raise ValueError("use auto, cpu, cuda or cuda:N")
        return device


class Channel(NamedTuple):
    """A part of an embedding, written as in `0.7*features+1`: a weight, a source and its hops."""

    source: str
    hops: int = 0
    weight: float = 1.0

    @classmethod
    def parse(cls, text: str) -> "Channel":
        found = re.fullmatch(r"(?:(\d*\.?\d+)\*)?(signa|spectrum|features)(?:\+(\d))?", text)
        if not found:
            raise ValueError("a channel is signa, spectrum or features, as in 0.7*features+1")
        return cls(found[2], int(found[3] or 0), float(found[1] or 1))


class EmbedConfig(Section):
    dtype: Literal["fp32", "fp16"] = "fp32"
    batch_size: Count = 2048
    channels: Annotated[tuple[str, ...], Field(min_length=1)] = ("signa",)
    width: Count | None = None
    blend: bool = False

    @field_validator("channels", mode="before")
    @classmethod
    def _split_channels(cls, value: Any) -> Any:
        return value.replace(" ", "").split(",") if isinstance(value, str) else value

    @field_validator("channels")
    @classmethod
    def _check_channels(cls, channels: tuple[str, ...]) -> tuple[str, ...]:
        for text in channels:
            Channel.parse(text)
        return channels

    @property
    def is_encoder_alone(self) -> bool:
        """Then the embeddings are the encoder's output as it is, and `width` does not apply."""
        return self.channels == ("signa",)

    def mixing_settings(self) -> dict[str, Any]:
        if self.is_encoder_alone:
            return {}
        return {"embed.channels": list(self.channels), "embed.width": self.width}


class ProbeConfig(Section):
    split: Literal["auto", "random"] = "auto"
    splits: Count | None = None  # None leaves it to the number of test nodes


class Config(Section):
    model: ModelConfig = ModelConfig()
    features: FeaturesConfig = FeaturesConfig()
    loss: LossConfig = LossConfig()
    sampler: SamplerConfig = SamplerConfig()
    train: TrainConfig = TrainConfig()
    embed: EmbedConfig = EmbedConfig()
    probe: ProbeConfig = ProbeConfig()

    @property
    def uses_spectrum(self) -> bool:
        sources = {Channel.parse(text).source for text in self.embed.channels}
        return self.features.input == "spectrum" or "spectrum" in sources

    def flat(self) -> dict[str, Any]:
        return flatten(self.model_dump(mode="json"))

    def updated(self, settings: Mapping[str, Any], source: str = "settings") -> "Config":
        """A copy with `settings`, nested or with dotted keys. Errors name `source`."""
        merged, changes = self.flat(), flatten(settings)
        for key in changes:
            if key not in merged:
                raise SignaError(f"{source}: unknown setting {key}. {suggestion(key, merged)}")
        lengths = [key for key in ("train.steps", "train.epochs") if changes.get(key) is not None]
        if len(lengths) == 2:
            raise SignaError(f"{source}: set train.steps or train.epochs, not both.")
        if lengths:
            merged |= {"train.steps": None, "train.epochs": None}
        config = _validate(merged | changes, source)
        if config.train.inductive and config.probe.split == "random":
            raise SignaError(
                f"{source}: probe.split=random would test on nodes that train.inductive trains on."
            )
        if config.train.inductive and not config.embed.is_encoder_alone:
            raise SignaError(
                f"{source}: embed.channels would be fitted on nodes that train.inductive holds "
                "out. Set embed.channels=signa, and embed.blend=true to mix in the neighbours."
            )
        return config

    def scoring_settings(self) -> dict[str, Any]:
        """What, besides the weights, a score depends on."""
        return {key: value for key, value in self.flat().items() if key.startswith("probe.")}

    def differences(self, other: "Config") -> dict[str, tuple[Any, Any]]:
        theirs = other.flat()
        return {key: (v, theirs[key]) for key, v in self.flat().items() if v != theirs[key]}

    def to_yaml(self) -> str:
        return yaml.safe_dump(self.model_dump(mode="json"), sort_keys=False)


def flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under dotted keys. An empty section holds none."""
    flat = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            flat.update(flatten(value, f"{prefix}{key}."))
        elif value is not None or prefix or key not in Config.model_fields:
            flat[f"{prefix}{key}"] = value
    return flat


def _validate(flat: dict[str, Any], source: str) -> Config:
    nested: dict[str, dict[str, Any]] = {}
    for key, value in flat.items():
        section, name = key.split(".")
        nested.setdefault(section, {})[name] = value
    try:
        return Config.model_validate(nested)
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, problem["loc"][:2]))
        reason = problem["msg"].removeprefix("Value error, ")
        if problem["type"] in ("missing", "too_long"):
            reason = "it takes two numbers, one for each hop, as in 10,10"
        raise SignaError(f"{source}: {key} cannot be {flat[key]!r}: {reason}.") from None


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Settings from `key=value` strings, whose values are YAML."""
    settings = {}
    for assignment in assignments:
        key, _, value = assignment.partition("=")
        if not value:
            raise SignaError(f"--set takes key=value, as in model.dim=256, not {assignment!r}.")
        settings[key.strip()] = _parse_yaml(value, f"--set {key}")
    return settings


def _parse_yaml(text: str | bytes, source: str) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise SignaError(f"{source} is not valid YAML: {error}") from None


def presets() -> dict[str, Path]:
    """Preset files by name. A wheel has them inside the package, a checkout beside it."""
    package = Path(__file__).parent
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {
        path.relative_to(folder).with_suffix("").as_posix(): path for path in folder.rglob("*.yaml")
    }


def _read_settings(name: str) -> dict[str, Any]:
    path = Path(name) if Path(name).is_file() else presets().get(name)
    if path is None:
        raise SignaError(f"{name} is neither a file nor a preset. {suggestion(name, presets())}")
    settings = _parse_yaml(path.read_bytes(), name) or {}
    if not isinstance(settings, dict):
        raise SignaError(f"{name} must hold settings, as in `model: {{dim: 256}}`.")
    if (parent := settings.get("base")) is not None and str(parent) not in presets():
        raise SignaError(f"{name}: base must be a preset. {suggestion(str(parent), presets())}")
    return settings


def load_config(preset_or_file: PathLike, base: Config | None = None) -> Config:
    """`base`, or the defaults, updated from a YAML file or a preset."""
    settings = _read_settings(str(preset_or_file))
    if (parent := settings.pop("base", None)) is not None:
        base = load_config(presets()[parent], base)
    return (base or Config()).updated(settings, str(preset_or_file))


type Layer = Config | PathLike
type Recipe = Layer | Sequence[Layer] | None


def as_layers(recipe: Recipe) -> list[Layer]:
    return [recipe] if isinstance(recipe, Config | str | os.PathLike) else list(recipe or ())


def is_whole_recipe(layer: Layer) -> bool:
    """Whether a layer describes a training from the defaults up, rather than changes to one.

    A file does if its `base` leads to `defaults`, as that of every preset but the ablations does.
    """
    if isinstance(layer, Config) or str(layer) == "defaults":
        return True
    parent = _read_settings(str(layer)).get("base")
    return parent == "defaults" or (parent is not None and is_whole_recipe(presets()[parent]))


def load_recipe(recipe: Recipe, base: Config) -> Config:
    for layer in as_layers(recipe):
        base = layer if isinstance(layer, Config) else load_config(layer, base)
    return base
