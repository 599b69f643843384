"""Settings of the commands that write audio."""

from dataclasses import dataclass

from speechtools.settings.base import Settings, setting


@dataclass(frozen=True, kw_only=True)
class SynthesisSettings(Settings):
    speakers: int = setting(8, "Speakers: a man, a woman and a child in turn", at_least=1, at_most=10_000)
    recordings: int = setting(4, "Recordings of each speaker", at_least=1, at_most=10_000)
    vowels: int = setting(10, "Vowels in each recording; every ten hold each vowel once", at_least=1, at_most=1000)
    rate: int = setting(16000, "Sample rate", unit="Hz", at_least=8000, at_most=96000)
    seed: int = setting(0, "Seed for the voices and the vowel sequences", at_least=0)


@dataclass(frozen=True, kw_only=True)
class EqualizeSettings(Settings):
    strength: float = setting(0.75, "Fraction of the difference in dB that is removed", at_least=0, at_most=1)


@dataclass(frozen=True, kw_only=True)
class NoiseSettings(Settings):
    snr: float = setting(10.0, "Signal-to-noise ratio of each recording", unit="dB", at_least=-60, at_most=100)
    part: str = setting(
        "whole", "Half of the noise to use, so that training and test share none", choices=("whole", "train", "test")
    )
    seed: int = setting(0, "Seed, which is combined with each recording's key", at_least=0)


@dataclass(frozen=True, kw_only=True)
class DenoiseSettings(Settings):
    window: int = setting(1024, "Window length", unit="samples", at_least=32, at_most=65536)
    overlap: float = setting(0.5, "Fraction of a window that the next one overlaps", at_least=0.25, at_most=0.9)
    gain: float = setting(2.0, "Factor on the noise's mean magnitude", at_least=0, at_most=100)
    floor: float = setting(0.0, "Minimum fraction of each magnitude that is kept", at_least=0, at_most=1)
