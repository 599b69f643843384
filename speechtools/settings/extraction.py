"""Settings of the feature extractors."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from speechtools.errors import SettingError
from speechtools.settings.base import FrameSettings, Settings, setting


@dataclass(frozen=True, kw_only=True)
class PitchSettings(FrameSettings):
    min_f0: float = setting(50.0, "Lowest F0 searched", unit="Hz", at_least=20)
    max_f0: float = setting(600.0, "Highest F0 searched", unit="Hz", at_most=2000)
    costs: str = setting(
        "adaptive",
        "Search costs: from a network trained on speech in noise and rooms, from correlation and level alone "
        "(for sounds other than speech), or RAPT's",
        choices=("adaptive", "correlation", "rapt"),
    )
    voicing_bias: float = setting(
        0.0, "Positive values give more voiced frames, and negative values fewer", at_least=-1, at_most=1
    )

    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = {"rapt": {"costs": "rapt", "max_f0": 550.0}}

    def check(self) -> None:
        if self.min_f0 >= self.max_f0:
            raise SettingError(f"--min-f0 is {self.min_f0:g} Hz. It must be below --max-f0, {self.max_f0:g} Hz.")


@dataclass(frozen=True, kw_only=True)
class FormantSettings(FrameSettings):
    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "esps": {"method": "esps", "ceiling": 5000.0, "window": 0.049, "smoothing": 0.0}
    }

    ceiling: float | None = setting(
        None,
        "Frequency below which the speaker has five formants; by default it follows the voice",
        unit="Hz",
        at_least=3000,
        at_most=12000,
    )
    window: float = setting(0.025, "Length of the analysis window", unit="s", at_least=0.01, at_most=0.1)
    smoothing: float = setting(1.0, "Strength of the Kalman smoother; 0 turns it off", at_least=0, at_most=100)
    method: str = setting(
        "consensus",
        "Fuse three LPC analyses with a learned prior, or run one with the constants of ESPS",
        choices=("consensus", "esps"),
    )


@dataclass(frozen=True, kw_only=True)
class MfccSettings(FrameSettings):
    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "etsi": {},
        "speaker": {"convention": "kaldi", "window": 0.02, "low_freq": 20.0, "coefficients": 19, "c0": False},
        "kaldi": {"convention": "kaldi", "low_freq": 20.0, "c0": False, "energy": "first"},
    }

    rate: int | None = setting(
        None, "Rate to analyze at; else 8000 for audio below 16000, and 16000", unit="Hz", at_least=4000, at_most=96000
    )
    window: float = setting(0.025, "Window length", unit="s", at_least=0.005, at_most=0.5)
    bands: int = setting(23, "Number of triangular bands", at_least=2, at_most=256)
    low_freq: float = setting(64.0, "Lower edge of the first band", unit="Hz", at_least=0)
    high_freq: float | None = setting(None, "Upper edge of the last band; else half the rate", unit="Hz", above=0)
    scale: str = setting("mel", "Spacing of the bands", choices=("mel", "linear"))
    coefficients: int = setting(12, "Highest coefficient", at_least=1)
    c0: bool = setting(True, "Include c0")
    energy: str = setting("last", "Position of the logE column", choices=("last", "first", "none"))
    convention: str = setting("etsi", "Convention for DC removal, window, bands and scaling", choices=("etsi", "kaldi"))

    def check(self) -> None:
        if self.coefficients >= self.bands:
            raise SettingError(f"--coefficients is {self.coefficients}, which needs more than {self.bands} --bands.")
        if self.rate and not self.low_freq < self.upper_edge_hz <= self.rate / 2:
            raise SettingError(
                f"The bands run from {self.low_freq:g} to {self.upper_edge_hz:g} Hz at a rate of {self.rate} Hz. "
                "Give a --low-freq below a --high-freq of at most half the --rate."
            )

    @property
    def upper_edge_hz(self) -> float:
        """The upper edge of the last band, once the rate is known."""
        return self.high_freq or (self.rate or 0) / 2

    def resolve_rate(self, rate: int) -> MfccSettings:
        """These settings with `rate` resolved for audio at the given rate."""
        return self if self.rate else replace(self, rate=8000 if rate < 16000 else 16000)

    def get_signature(self) -> dict[str, Any]:
        """The settings that determine a column's values."""
        return self.to_dict(without=("step", "coefficients", "c0", "energy")) | {"high_freq": self.upper_edge_hz}

    def get_column_names(self) -> list[str]:
        cepstra = [f"c{i}" for i in range(0 if self.c0 else 1, self.coefficients + 1)]
        return {"last": [*cepstra, "logE"], "first": ["logE", *cepstra], "none": cepstra}[self.energy]


@dataclass(frozen=True, kw_only=True)
class SpeechSettings(FrameSettings):
    threshold: float = setting(0.5, "Probability above which a frame is in an interval", above=0, at_most=1)
    min_pause: float = setting(0.3, "Shorter pauses between intervals are bridged", unit="s", at_least=0)
    min_speech: float = setting(0.1, "Shorter intervals are dropped", unit="s", at_least=0)


@dataclass(frozen=True, kw_only=True)
class VoiceQualitySettings(PitchSettings):
    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = {}

    window: float = setting(0.1, "Span over which jitter and shimmer are averaged", unit="s", at_least=0.02, at_most=2)
    ceiling: float | None = setting(
        None, "Formant ceiling for h1h2c; by default it follows the voice", unit="Hz", at_least=3000, at_most=12000
    )


@dataclass(frozen=True, kw_only=True)
class SpectralMomentSettings(FrameSettings):
    window: float = setting(0.025, "Length of the moments' Hann window", unit="s", at_least=0.005, at_most=0.5)
    low_freq: float = setting(0.0, "Lower edge of the moments' band", unit="Hz", at_least=0)
    high_freq: float | None = setting(None, "Upper edge of the moments' band; else half the rate", unit="Hz", above=0)
    min_f0: float = setting(
        100.0, "Lowest F0 that leaves no ripple in the intensity", unit="Hz", at_least=20, at_most=1000
    )

    @property
    def min_band_hz(self) -> float:
        """The width of two DFT bins."""
        return 2 / self.window

    def check(self) -> None:
        if self.high_freq and self.high_freq < self.low_freq + self.min_band_hz:
            raise SettingError(
                f"--high-freq is {self.high_freq:g} Hz. It must be at least {self.min_band_hz:g} Hz above --low-freq, "
                f"{self.low_freq:g} Hz."
            )


DEFAULT_EMBEDDING_MODEL = "hf://Wespeaker/wespeaker-voxceleb-resnet34-LM/voxceleb_resnet34_LM.onnx"


@dataclass(frozen=True, kw_only=True)
class EmbeddingModelSettings(Settings):
    preset: str | None = setting(
        None, "Front end of a --model whose metadata names none", choices=("wespeaker", "3d-speaker")
    )


@dataclass(frozen=True, kw_only=True)
class EmbeddingSettings(EmbeddingModelSettings):
    detect_speech: bool = setting(True, "Embed only the detected speech")
    telephone: bool = setting(
        False, "Average with the embedding of a simulated call, to enroll wideband speech for calls"
    )
