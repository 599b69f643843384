"""Settings of the commands that work on scores."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from speechtools.settings.base import Settings, setting


@dataclass(frozen=True, kw_only=True)
class CostSettings(Settings):
    """The detection cost function. The defaults are those of NIST's evaluations from 1998 to 2008."""

    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "sre08": {},
        "sre10": {"miss_cost": 1.0, "prior": 0.001},
        "sre12": {"miss_cost": 1.0, "second_prior": 0.001},
        "sre16": {"miss_cost": 1.0, "second_prior": 0.005},
        "voxsrc": {"miss_cost": 1.0, "prior": 0.05},
        "voxceleb": {"miss_cost": 1.0},
    }

    miss_cost: float = setting(10.0, "Cost of a miss", above=0)
    false_alarm_cost: float = setting(1.0, "Cost of a false alarm", above=0)
    prior: float = setting(0.01, "Prior probability of a target", above=0, below=1)
    second_prior: float | None = setting(None, "Average the cost with that at this prior", above=0, below=1)

    def compute_weights(self) -> list[tuple[float, float]]:
        """The weights of the miss rate and the false-alarm rate in the cost, at each prior."""
        return [(self.miss_cost * p, self.false_alarm_cost * (1 - p)) for p in (self.prior, self.second_prior) if p]


@dataclass(frozen=True, kw_only=True)
class DetSettings(Settings):
    false_alarm: float | None = setting(
        None, "Find the threshold for this false-alarm rate", unit="percent", at_least=0, below=100
    )
    bootstrap: int = setting(0, "Bootstrap rounds over speakers, for 95% intervals", at_least=0, at_most=100_000)
    seed: int = setting(0, "Seed for the resampling", at_least=0)


@dataclass(frozen=True, kw_only=True)
class CalibrationSettings(Settings):
    prior: float = setting(0.5, "Prior probability of a target at which the fit is optimal", above=0, below=1)
    folds: int = setting(10, "Folds of speakers for --cross-validate", at_least=4, at_most=100)
