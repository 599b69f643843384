"""compare: every known speaker against every questioned recording, validated on a reference population."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from speechtools.errors import InputError, SettingError
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.settings.forensics import CompareSettings
from speechtools.workflows.corpus.sources import Corpus
from speechtools.workflows.extraction.embeddings import Embedder
from speechtools.workflows.forensics.cache import ArrayCache
from speechtools.workflows.forensics.case import Case, RecordingSets, map_recordings_to_speakers, measure_case
from speechtools.workflows.forensics.evaluation import SystemResult, evaluate_system
from speechtools.workflows.forensics.measurement import Measurer
from speechtools.workflows.forensics.systems import EmbeddingSystem, GmmSystem, PhoneticSystem
from speechtools.workflows.parallel import limit_blas_threads
from speechtools.workflows.progress import logger


@dataclass(frozen=True)
class Comparison:
    """`embedder` is None for the GMM system. `phonetic` is None if it was not asked for, or cannot be validated."""

    case: Case
    settings: CompareSettings
    embedder: Embedder | None
    automatic: SystemResult
    phonetic: SystemResult | None
    phonetic_system: PhoneticSystem


def compare_speakers(
    corpora: RecordingSets[Corpus],
    settings: CompareSettings,
    *,
    model: str | None = None,
    utt2spk: PathOrStdio | None = None,
    cache_directory: Path | None = None,
    jobs: int | None = None,
) -> Comparison:
    speakers = map_recordings_to_speakers(corpora, utt2spk)
    embedder, cache = _load_embedder(settings, model), ArrayCache(cache_directory)
    case = measure_case(corpora, speakers, Measurer(embedder, jobs), cache)
    sides = case.known.condition, case.questioned.condition
    reference_key = [[(r.speaker, r.cache_key) for r in recordings] for recordings in case.recordings[2:]]
    with limit_blas_threads():
        phonetic_system = PhoneticSystem(*sides)
        automatic, phonetic = (
            evaluate_system(system, case, settings, cache, (type(system).__name__, reference_key), jobs)
            for system in ((EmbeddingSystem if embedder else GmmSystem)(*sides), phonetic_system)
        )
    if automatic is None:
        raise InputError("No validation trial has a ratio. Give reference recordings of similar durations.")
    curve = automatic.curve
    logger.info(
        f"Validated the {'embedding' if embedder else 'GMM'} system on {len(case.reference_speakers)} reference "
        f"speakers: Cllr {curve.compute_cllr():.3f}, minCllr {curve.compute_min_cllr():.3f}."
    )
    return Comparison(case, settings, embedder, automatic, phonetic, phonetic_system)


def _load_embedder(settings: CompareSettings, model: str | None) -> Embedder | None:
    if settings.system == "gmm":
        if model or settings.preset:
            raise SettingError("--model and --preset apply to embeddings. Omit them, or omit --system gmm.")
        return None
    if settings.system or model or settings.preset or find_spec("onnxruntime"):
        return Embedder(model, settings.preset)
    logger.warning("Using the GMM system. For the more accurate embeddings, run: pip install 'speechtools[embeddings]'")
    return None
