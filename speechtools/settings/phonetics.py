"""Settings of `measure` and `plot`."""

import re
from dataclasses import dataclass

from speechtools.errors import SettingError
from speechtools.settings.base import Settings, setting


@dataclass(frozen=True, kw_only=True)
class MeasureSettings(Settings):
    dct: int = setting(0, "Add this many DCT coefficients of each track: F1_dct0 and so on", at_least=0, at_most=20)
    lobanov: bool = setting(False, "Add each formant as a z-score within its speaker: z_F1_50 and so on")
    nearey: bool = setting(False, "Add each formant over its speaker's geometric mean of F1 and F2: nearey_F1_50")
    bark: bool = setting(False, "Add each formant in Bark: bark_F1_50")
    semitones: str | None = setting(
        None, "Add F0 in semitones, st_f0_50, relative to this frequency or to the speaker's median", unit="Hz|speaker"
    )

    def check(self) -> None:
        if self.semitones is not None and not re.fullmatch(r"speaker|[1-9]\d{0,3}(\.\d+)?", self.semitones):
            raise SettingError(f"--semitones is {self.semitones!r}. Give a frequency in Hz, such as 100, or `speaker`.")

    def get_semitone_reference_hz(self) -> float:
        """For `speaker` the value is arbitrary, since the speaker's median is subtracted afterwards."""
        return 100.0 if self.semitones is None or self.semitones == "speaker" else float(self.semitones)


@dataclass(frozen=True, kw_only=True)
class PlotSettings(Settings):
    start: float | None = setting(None, "Earliest time shown", unit="s", at_least=0)
    end: float | None = setting(None, "Latest time shown", unit="s", above=0)
    max_freq: float = setting(5000.0, "Top of the spectrogram", unit="Hz", at_least=100)
    window: float = setting(0.005, "Spectrogram window; 0.03 shows harmonics", unit="s", at_least=0.001, at_most=0.1)
    dynamic_range: float = setting(55.0, "Level range from black to white", unit="dB", at_least=1, at_most=200)
    ellipse: float = setting(68.0, "Coverage of each vowel's ellipse", unit="percent", at_least=0, below=100)
    confidence: float = setting(95.0, "Confidence level of each contour's band", unit="percent", at_least=0, below=100)
    pool_stress: bool = setting(True, "Pool ARPAbet stress variants, such as AA1 and AA2, in charts and contours")
    max_outlier: float | None = setting(None, "Omit tokens with a higher `outlier` from charts and contours", above=0)
    max_tokens: int = setting(500, "Maximum number of tokens on a contact sheet", at_least=1, at_most=5000)
    width: float | None = setting(None, "Width of the figure", unit="inches", at_least=2, at_most=40)
    height: float | None = setting(None, "Height of the figure", unit="inches", at_least=1.5, at_most=40)

    def check(self) -> None:
        if self.end is not None and self.end <= (self.start or 0):
            raise SettingError(f"--end is {self.end:g} s, which is not after --start. Give a later time.")
