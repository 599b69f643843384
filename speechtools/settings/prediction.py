from dataclasses import dataclass

from speechtools.settings.base import Settings, setting

FORMANT_PATTERN = "F[1-4]"


@dataclass(frozen=True, kw_only=True)
class PredictionSettings(Settings):
    method: str = setting(
        "weighted", "Weight a GMM's clusters by their posteriors, or take the closest", choices=("weighted", "closest")
    )
    deviations: bool = setting(False, "Add each prediction's standard deviation, as sd_F1 and so on")


@dataclass(frozen=True, kw_only=True)
class PredictorSettings(Settings):
    formants: int = setting(3, "Number of formants to predict, from F1", at_least=1, at_most=4)
    rate: int | None = setting(
        None, "Sample rate of the MFCCs; by default as in extract-mfcc", unit="Hz", at_least=8000, at_most=48000
    )
    examples: int = setting(
        3_000_000, "Number of training frames; the training time is proportional to it", at_least=1000
    )
    seed: int = setting(0, "Seed for the augmentation and the initial weights", at_least=0)
