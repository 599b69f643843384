"""Settings of column selection, of the classifiers and of the hold-out experiment."""

from dataclasses import dataclass

from speechtools.errors import SettingError
from speechtools.settings.base import Settings, setting


@dataclass(frozen=True, kw_only=True)
class RankSettings(Settings):
    ranking: str = setting(
        "plain", "Rank each column alone, or by what it adds to the higher-ranked columns", choices=("plain", "partial")
    )


@dataclass(frozen=True, kw_only=True)
class HmmSettings(Settings):
    states: int = setting(3, "States of each model", at_least=1, at_most=256)
    components: int = setting(1, "Gaussians in each state", at_least=1, at_most=4096)
    covariance: str = setting("diagonal", "Covariance type", choices=("diagonal", "full"))
    topology: str = setting("left-to-right", "Allowed state transitions", choices=("left-to-right", "ergodic"))
    end: str = setting("last", "State in which a left-to-right model ends", choices=("last", "any"))
    iterations: int = setting(10, "Maximum Baum-Welch iterations", at_least=0)
    tolerance: float = setting(
        0.01, "Stop when an iteration gains less log-likelihood per frame; 0 disables this", at_least=0
    )
    floor: float = setting(0.01, "Variance floor, as a fraction of each column's variance", at_least=1e-6, at_most=1)
    seed: int = setting(0, "Random seed", at_least=0)


@dataclass(frozen=True, kw_only=True)
class LdaSettings(Settings):
    terms: int = setting(
        2, "DCT coefficients per column: 1 is the mean, 2 adds slope, 3 curvature", at_least=1, at_most=32
    )
    duration: bool = setting(True, "Use the utterance's duration too")


@dataclass(frozen=True, kw_only=True)
class HoldoutSettings(RankSettings, HmmSettings):
    rounds: int = setting(50, "Random splits", at_least=2, at_most=100_000)
    held_out: float = setting(0.3, "Fraction of the utterances or groups in the test set", above=0, below=1)
    fewest: int = setting(3, "Minimum number of columns", at_least=1)
    most: int = setting(12, "Maximum number of columns", at_least=1)

    def check(self) -> None:
        if self.fewest > self.most:
            raise SettingError(f"--fewest is {self.fewest}. It must be at most --most, {self.most}.")
