"""add-noise and denoise on a corpus."""

import hashlib
from collections.abc import Iterator
from functools import cache

import numpy as np

from speechtools.arrays import Floats
from speechtools.errors import InputError
from speechtools.features import Grid
from speechtools.frontend.cepstra.mfcc import extract_mfcc
from speechtools.frontend.framing import resample
from speechtools.frontend.vad.detector import compute_speech_probability
from speechtools.frontend.vad.pauses import find_pauses
from speechtools.frontend.waveform.noise import (
    compute_energy,
    compute_mean_magnitude,
    compute_noise_gain,
    pair_with_noise,
    subtract_spectrum,
)
from speechtools.io.audio.decoder import AudioDecoder
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.io.filesystem.readers import get_display_name, open_input
from speechtools.settings.audio import DenoiseSettings, NoiseSettings
from speechtools.settings.extraction import MfccSettings
from speechtools.workflows.audio.rewriting import Signal, rewrite_corpus
from speechtools.workflows.corpus.chunks import split_into_chunks
from speechtools.workflows.corpus.sources import Corpus
from speechtools.workflows.progress import logger

MIN_NOISE_SECONDS = 0.1


def add_noise(
    corpus: Corpus,
    target: PathOrStdio,
    settings: NoiseSettings,
    *,
    noise: PathOrStdio | None = None,
    jobs: int | None = None,
) -> None:
    """Write the corpus mixed with the recording `noise`, or else with white noise."""
    recorded = None if noise is None else _read_noise(noise, settings.part)

    @cache
    def resample_noise(rate: int) -> Floats | None:
        return None if recorded is None else resample(*recorded, rate)

    def mix_with_noise(signal: Signal) -> Iterator[Floats]:
        seed = [settings.seed, *hashlib.sha256(f"{settings.part} {signal.key}".encode()).digest()]
        speech_energy = noise_energy = 0.0
        for speech, added in pair_with_noise(signal.read_blocks(), resample_noise(signal.rate), seed):
            speech_energy, noise_energy = speech_energy + compute_energy(speech), noise_energy + compute_energy(added)
        if not speech_energy:
            logger.warning(f"{signal.key} is silent, so it has no SNR and gets no noise.")
            return signal.read_blocks()
        if not noise_energy:
            raise InputError(f"The excerpt of {noise} drawn for {signal.key} is silent. Cut the silences out of it.")
        gain = compute_noise_gain(speech_energy, noise_energy, settings.snr)
        pairs = pair_with_noise(signal.read_blocks(), resample_noise(signal.rate), seed)
        return (speech + gain * added for speech, added in pairs)

    other_inputs = [] if noise is None else [noise]
    rewrite_corpus(corpus, target, mix_with_noise, command="add-noise", other_inputs=other_inputs, jobs=jobs)


def denoise_corpus(corpus: Corpus, target: PathOrStdio, settings: DenoiseSettings, *, jobs: int | None = None) -> None:
    """Write the corpus after spectral subtraction."""
    unchanged_keys = []

    def subtract_noise(signal: Signal) -> Iterator[Floats]:
        noise = compute_mean_magnitude(_read_pauses(signal), settings.window)
        if noise is None:
            unchanged_keys.append(signal.key)
            return signal.read_blocks()
        return subtract_spectrum(signal.read_blocks(), noise, settings)

    rewrite_corpus(corpus, target, subtract_noise, command="denoise", jobs=jobs)
    if unchanged_keys:
        logger.warning(
            f"Copied {len(unchanged_keys)} recordings unchanged, such as {min(unchanged_keys)}: their pauses do not "
            f"fill a --window of {settings.window} samples."
        )


def _read_noise(source: PathOrStdio, part: str) -> tuple[Floats, int]:
    """The samples of `part` of the channel with the most energy, and their rate."""
    with AudioDecoder(open_input(source), get_display_name(source)) as audio:
        samples = np.concatenate([np.empty((0, audio.channels), np.float32), *audio.read_blocks()])
    noise, half = max(samples.T, key=compute_energy), len(samples) // 2
    noise = {"whole": noise, "train": noise[:half], "test": noise[half:]}[part]
    if len(noise) < MIN_NOISE_SECONDS * audio.rate or not compute_energy(noise):
        raise InputError(
            f"{audio.name} is silent or under {MIN_NOISE_SECONDS} s long in --part {part}. Give a longer noise."
        )
    return noise - noise.mean(), audio.rate


def _measure_speech_and_energy(samples: Floats, rate: int, times: Floats) -> Floats:
    log_energy = extract_mfcc(samples, rate, times, MfccSettings())[:, -1]
    return np.column_stack([compute_speech_probability(samples, rate, times), log_energy])


def _read_pauses(signal: Signal) -> Iterator[Floats]:
    """Yield the samples of the frames that hold only background noise."""
    grid = Grid()
    chunks = split_into_chunks(signal.read_blocks(), signal.rate, grid)
    is_pause = find_pauses(*np.concatenate([chunk.analyze(_measure_speech_and_energy, grid) for chunk in chunks]).T)
    position = 0
    for block in signal.read_blocks() if is_pause.any() else ():
        times = np.arange(position, position := position + len(block)) / signal.rate
        yield block[is_pause.take(np.rint((times - grid.first) / grid.step).astype(np.intp), mode="clip")]
