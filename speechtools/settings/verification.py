"""Settings of enroll and verify."""

from dataclasses import dataclass

from speechtools.settings.base import Settings, setting


@dataclass(frozen=True, kw_only=True)
class EnrollSettings(Settings):
    adapt: str = setting("means", "Adapt a GMM's means, or weights, means and variances", choices=("means", "all"))
    relevance: float = setting(16.0, "MAP relevance factor: the frames that move a Gaussian halfway", above=0)
    per_utterance: bool = setting(False, "Make a model of each utterance, named by its key")
    skip_empty: bool = setting(False, "Omit speakers who have no speech, instead of failing")
    seed: int = setting(0, "Seed for the splits of a speaker's codebook", at_least=0)


@dataclass(frozen=True, kw_only=True)
class VerifySettings(Settings):
    top: int = setting(5, "Gaussians of the UBM that each frame is scored on", at_least=1)
    rivals: float | None = setting(
        None, "Closed sets only: subtract the best other speaker's excess over this score, such as 0.05", unit="score"
    )
    rank: int | None = setting(None, "List only each test's N best speakers, the best first", at_least=1)
    per_recording: bool = setting(False, "Score the segments of each recording as one test, named by the recording")
    keep_enrolled: bool = setting(False, "Score a test even if its recording was part of the speaker's enrollment")


@dataclass(frozen=True, kw_only=True)
class BackendSettings(Settings):
    prior_speakers: float = setting(
        200.0, "Shrink the covariances toward isotropy with the weight of this many speakers", at_least=0
    )
