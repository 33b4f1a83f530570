"""Hyperparameters of the FCAL's shower classifiers and shower generators: the `[evaluator.model]` table."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from sciglass_opt.core.settings import Lowercase, Settings

MODEL_VERSION = "1"
"""Increment it when the same settings give another model or other metrics. Older checkpoints are then ignored."""

InputSet = Literal["patch", "timing", "all"]


class ClassifierSettings(Settings):
    """A classifier of photons against split-offs, and its training. Each baseline has its own defaults and one size."""

    kind: Annotated[Literal["mlp", "cnn", "variables", "energy"], Lowercase] = "mlp"
    """The network: `mlp`, or one of the baselines `cnn` (the AI4EIC tutorial's), `variables` (Barsotti and Shepherd's)
    and `energy` (the total energy alone)."""
    inputs: Annotated[InputSet, Lowercase] = "patch"
    """The network's inputs: `patch` is the cell energies, `timing` adds position and time, and `all` adds the nearest
    track, which requires ω events."""
    width: int = Field(default=128, ge=4, le=2048)
    """The number of units in each hidden layer."""
    depth: int = Field(default=3, ge=1, le=12)
    """The number of hidden layers."""
    epochs: int = Field(default=60, ge=1, le=10_000)
    """The number of passes over the training showers."""
    batch: int = Field(default=512, ge=8, le=65_536)
    """The number of showers in one gradient step."""
    learning_rate: float = Field(default=8e-3, gt=0, le=1)
    """The peak of the learning-rate schedule."""

    presets: ClassVar = {
        "kind": {
            "cnn": {"epochs": 20, "learning_rate": 3e-4},
            "variables": {"inputs": "all", "learning_rate": 2e-2, "batch": 256},
            "energy": {"epochs": 10},
        }
    }

    @model_validator(mode="after")
    def _check_baseline_inputs(self) -> Self:
        baseline_inputs = "all" if self.kind == "variables" else "patch"
        if self.kind != "mlp" and self.inputs != baseline_inputs:
            raise ValueError(f"kind = {self.kind!r} requires inputs = {baseline_inputs!r}, not {self.inputs!r}")
        return self


class GeneratorSettings(Settings):
    """A generator of photon showers, and its training. Each kind has its own defaults, and `tutorial` has one size."""

    kind: Annotated[Literal["autoregressive", "gan", "tutorial"], Lowercase] = "autoregressive"
    """The network: the `autoregressive` likelihood model, the conditional `gan`, or the AI4EIC `tutorial`'s GAN."""
    energy_gev: tuple[Annotated[float, Field(gt=0)], float] = (0.1, 4.0)
    """The lowest and the highest thrown photon energy to train on."""
    cut_gev: float = Field(default=0.01, gt=0, le=1)
    """A cell with less energy than this counts as empty."""
    width: int = Field(default=128, ge=4, le=2048)
    """The number of units in each hidden layer."""
    depth: int = Field(default=3, ge=1, le=12)
    """The number of hidden layers."""
    epochs: int = Field(default=30, ge=1, le=10_000)
    """The number of passes over the training showers."""
    batch: int = Field(default=128, ge=8, le=65_536)
    """The number of showers in one gradient step."""
    learning_rate: float = Field(default=4e-3, gt=0, le=1)
    """The peak of the learning-rate schedule."""

    presets: ClassVar = {
        "kind": {
            "gan": {"epochs": 80, "batch": 256, "learning_rate": 2e-3},
            "tutorial": {"epochs": 8, "batch": 512, "learning_rate": 2e-4},
        }
    }

    @model_validator(mode="after")
    def _check_energy_range(self) -> Self:
        min_gev, max_gev = self.energy_gev
        if min_gev > max_gev:
            raise ValueError(f"the first value of energy_gev ({min_gev:g}) must not exceed the second ({max_gev:g})")
        return self


ModelSettings = ClassifierSettings | GeneratorSettings
