"""Settings of the forensic comparison."""

from dataclasses import dataclass

from speechtools.settings.base import setting
from speechtools.settings.extraction import EmbeddingModelSettings


@dataclass(frozen=True, kw_only=True)
class CompareSettings(EmbeddingModelSettings):
    system: str | None = setting(
        None,
        "Automatic system; else embeddings if that extra is installed or --model is given",
        choices=("embeddings", "gmm"),
    )
    population: str = setting(
        "the speakers represented by the reference recordings", "The relevant population, for the report", unit="text"
    )
    bootstrap: int = setting(
        200, "Resamplings of the reference speakers, for the 95% interval", at_least=20, at_most=100_000
    )
    seed: int = setting(0, "Seed for the resampling", at_least=0)
