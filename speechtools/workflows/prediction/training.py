"""train-predictor: trains an MLP to map the MFCCs of augmented speech to the tracker's formants of the clean speech."""

import heapq
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count

import numpy as np

from speechtools.arrays import Floats
from speechtools.errors import InputError, MixedCorpusError
from speechtools.features import Grid, Header
from speechtools.frontend.cepstra.mfcc import extract_mfcc
from speechtools.frontend.formants.tracker import track_formants
from speechtools.frontend.framing import compute_window_starts, resample
from speechtools.frontend.pitch.tracker import track_pitch
from speechtools.frontend.transforms.context_window import ContextWindow
from speechtools.frontend.waveform.augmentation import add_random_noise, perturb_speed_and_channel
from speechtools.io.hdf5.model_file import ModelFile
from speechtools.models.regression.mlp_regression import train_mlp_regression
from speechtools.settings.extraction import FormantSettings, MfccSettings, PitchSettings
from speechtools.settings.prediction import PredictorSettings
from speechtools.workflows.corpus.sources import Corpus
from speechtools.workflows.corpus.waveforms import Waveform, map_waveforms
from speechtools.workflows.extraction import formants, mfcc
from speechtools.workflows.parallel import parallel_map
from speechtools.workflows.prediction.inference import predictor_to_arrays
from speechtools.workflows.progress import logger, track_progress

GRID = Grid()
MIN_EXCERPT_FRAMES, MAX_EXCERPT_FRAMES = 10, 600
MAX_EXCERPT_COUNT = 2000
POOL_EXAMPLE_COUNT = 100_000  # examples that are shuffled together
PASSES_PER_POOL = 2  # generating an example costs more than a training step on it
NOISY_FRACTION = 0.5  # of the variants also get a noisy copy
UNVOICED_FRACTION = 0.15
MAX_MISSING_FRACTION = 0.75  # speed perturbation moves F4 out of band even where the corpus has it
VOICED_ONLY_FRACTION = 0.1  # of the clean excerpts keep only voiced runs, as after `select` or --segments


def train_predictor(corpus: Corpus, settings: PredictorSettings, *, jobs: int | None = None) -> ModelFile:
    inputs = mfcc.extract_mfcc(corpus, MfccSettings(rate=settings.rate)).header.columns
    outputs = formants.track_formants(corpus, FormantSettings()).header.columns[: settings.formants]
    rate: int = inputs[0].signature[0][1]["rate"]
    rng = np.random.default_rng(settings.seed)
    excerpts, skipped = _read_excerpts(corpus, rate, rng, jobs)
    logger.info(f"Training on augmented copies of {sum(map(len, excerpts)) / rate / 60:.1f} minutes of audio.")
    variants = parallel_map(partial(_generate_examples, excerpts, rate, settings), count(), jobs)
    pool_size = min(POOL_EXAMPLE_COUNT, settings.examples)
    pools = track_progress(_iterate_pools(variants, pool_size), -(-settings.examples // pool_size), "pools")
    predictor = train_mlp_regression(pools, settings.examples, rng)
    header = Header(inputs + outputs, GRID, skipped=skipped)
    header = header.append_history("train-predictor", settings.get_changes() | corpus.options)
    return ModelFile("predictor", header, predictor_to_arrays(predictor))


def _read_excerpts(
    corpus: Corpus, rate: int, rng: np.random.Generator, jobs: int | None
) -> tuple[list[Floats], dict[str, str]]:
    """A random sample of at most `MAX_EXCERPT_COUNT` excerpts at `rate`, and the skipped keys."""
    hop = round(rate * GRID.step)

    def split_waveform(waveform: Waveform) -> list[Floats]:
        if waveform.rate < rate:
            raise MixedCorpusError(
                f"{waveform.source_name} is at {waveform.rate} Hz, below the {rate} Hz of the MFCCs. Lower --rate."
            )
        if (frame_count := GRID.count_frames(len(waveform.samples) / waveform.rate)) < MIN_EXCERPT_FRAMES:
            return []
        first_sample = compute_window_starts(GRID.compute_times(np.arange(1)), rate, hop)[0]
        hops = resample(waveform.samples, waveform.rate, rate)[first_sample:][: frame_count * hop].reshape(-1, hop)
        parts = np.array_split(hops, -(-frame_count // MAX_EXCERPT_FRAMES))
        return [part.flatten() for part in parts if part.std() > 1e-7]

    skipped: dict[str, str] = {}
    utterances = map_waveforms(corpus, split_waveform, jobs=jobs, skipped=skipped)
    excerpts = (excerpt for utterance in utterances for chunk in utterance.results for excerpt in chunk)
    if not (sampled := heapq.nsmallest(MAX_EXCERPT_COUNT, excerpts, key=lambda _: rng.random())):
        raise InputError(
            f"The audio is silent, or no utterance lasts {MIN_EXCERPT_FRAMES * GRID.step:g} s. Give speech."
        )
    return sampled, skipped


def _generate_examples(
    excerpts: Sequence[Floats], rate: int, settings: PredictorSettings, variant_index: int
) -> tuple[Floats, Floats]:
    """(inputs, formants) of one new variant of an excerpt, clean and in noise. The formants are the clean ones."""
    rng = np.random.default_rng([settings.seed, variant_index])
    clean = perturb_speed_and_channel(excerpts[variant_index % len(excerpts)], rate, rng)
    frame_index = np.arange(GRID.count_frames(len(clean) / rate))
    times = GRID.compute_times(frame_index)
    formants_hz = track_formants(clean, rate, times, FormantSettings())[:, : settings.formants]
    voiced = np.isfinite(track_pitch(clean, rate, times, PitchSettings())[:, 0])
    inputs, targets = [], []
    for is_noisy in range(1 + (rng.random() < NOISY_FRACTION)):
        samples = add_random_noise(clean, rate, excerpts, rng) if is_noisy else clean
        kept_frames = frame_index[voiced] if not is_noisy and rng.random() < VOICED_ONLY_FRACTION else frame_index
        context = ContextWindow(extract_mfcc(samples, rate, times, MfccSettings(rate=rate))[kept_frames], kept_frames)
        rows = np.flatnonzero((voiced | (rng.random(len(frame_index)) < UNVOICED_FRACTION))[kept_frames])
        inputs.append(context.compute_inputs(rows))
        targets.append(formants_hz[kept_frames[rows]])
    return np.concatenate(inputs), np.concatenate(targets)


def _iterate_pools(variants: Iterator[tuple[Floats, Floats]], pool_size: int) -> Iterator[tuple[Floats, Floats]]:
    """An infinite sequence of pools of at least `pool_size` examples, each repeated `PASSES_PER_POOL` times."""
    while True:
        parts, rows = [], 0
        while rows < pool_size:
            parts.append(next(variants))
            rows += len(parts[-1][0])
        inputs, formants_hz = map(np.concatenate, zip(*parts, strict=True))
        if (missing := np.isnan(formants_hz).mean(axis=0)).max() > MAX_MISSING_FRACTION:
            raise InputError(
                f"The tracker finds no F{missing.argmax() + 1} in {missing.max():.0%} of the frames. "
                "Give fewer --formants, or speech with a wider band."
            )
        yield from [(inputs, formants_hz)] * PASSES_PER_POOL
