"""Settings of the archive transforms."""

from dataclasses import dataclass

from speechtools.errors import SettingError
from speechtools.settings.base import Settings, setting


@dataclass(frozen=True, kw_only=True)
class DeltaSettings(Settings):
    order: int = setting(1, "1 adds d_ columns, and 2 adds dd_ too", at_least=1, at_most=3)
    window: int = setting(2, "Frames on each side", at_least=1, at_most=50)
    drop_edges: bool = setting(False, "Drop the first and last frame of each contiguous run")


@dataclass(frozen=True, kw_only=True)
class NormalizeSettings(Settings):
    per: str = setting("utterance", "Scope of the mean and variance", choices=("utterance", "speaker", "window"))
    window: int = setting(300, "Length of the centered window of --per window", unit="rows", at_least=2)
    variance: bool = setting(False, "Divide by the standard deviation too")


@dataclass(frozen=True, kw_only=True)
class RescaleSettings(Settings):
    log: str | None = setting(None, "Take the natural logarithm of these columns", unit="patterns")
    radians: str | None = setting(None, "Turn these columns from Hz into radians per sample", unit="patterns")
    rate: int = setting(8000, "Sample rate at which --radians is taken", unit="Hz", above=0)

    def check(self) -> None:
        if self.log is None and self.radians is None:
            raise SettingError("There is nothing to rescale. Give --log or --radians, as in --log f0.")
