"""Settings of mixture and codebook training."""

from dataclasses import dataclass

from speechtools.limits import MAX_COMPONENTS
from speechtools.settings.base import Settings, setting


@dataclass(frozen=True, kw_only=True)
class CodebookSettings(Settings):
    words: int = setting(1024, "Size of the codebook", at_least=1, at_most=MAX_COMPONENTS)
    iterations: int = setting(20, "Passes of k-means over all frames, after LBG on samples", at_least=0)
    seed: int = setting(0, "Random seed of the LBG splits", at_least=0)


@dataclass(frozen=True, kw_only=True)
class MixtureSettings(Settings):
    """The structure of a mixture, and its initialization."""

    components: int = setting(32, "Number of Gaussians", at_least=1, at_most=MAX_COMPONENTS)
    covariance: str = setting("diagonal", "Type of the covariance matrices", choices=("diagonal", "full"))
    floor: float = setting(0.001, "Variance floor, as a fraction of each column's variance", at_least=1e-6, at_most=1)
    seed: int = setting(0, "Random seed of the initialization", at_least=0)


@dataclass(frozen=True, kw_only=True)
class GmmSettings(MixtureSettings):
    iterations: int | None = setting(
        None, "Run up to this many EM passes over all frames, instead of the sampled schedule", at_least=0
    )
    tolerance: float | None = setting(
        None, "Run EM until a pass gains less log-likelihood per frame, within --iterations or 120", at_least=0
    )
