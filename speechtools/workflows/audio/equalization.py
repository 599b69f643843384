"""equalize on a corpus."""

import math
from collections.abc import Iterator

import numpy as np

from speechtools.arrays import Floats
from speechtools.errors import InputError
from speechtools.frontend.waveform.equalization import (
    apply_filter,
    compute_long_term_spectrum,
    design_equalizing_filter,
)
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.settings.audio import EqualizeSettings
from speechtools.workflows.audio.rewriting import Signal, rewrite_corpus
from speechtools.workflows.corpus.channels import read_mono_blocks, select_channel
from speechtools.workflows.corpus.sources import Corpus, Recording, find_corpus
from speechtools.workflows.parallel import parallel_map

MAX_REFERENCE_COUNT = 256


def equalize_corpus(
    corpus: Corpus, target: PathOrStdio, settings: EqualizeSettings, *, like: PathOrStdio, jobs: int | None = None
) -> None:
    """Write the corpus with each recording's long-term spectrum moved towards the mean of those in `like`."""
    references = find_corpus(like, allow_pipes=corpus.allow_pipes)

    def measure_spectrum(recording: Recording) -> Floats | None:
        with recording.open() as audio:
            number = corpus.channel if isinstance(corpus.channel, int) and audio.channels > 1 else None
            return compute_long_term_spectrum(read_mono_blocks(audio, select_channel(audio, number)), audio.rate)

    sample = references.recordings[:: math.ceil(len(references.recordings) / MAX_REFERENCE_COUNT)]
    spectra = [spectrum for spectrum in parallel_map(measure_spectrum, sample, jobs) if spectrum is not None]
    if not spectra:
        raise InputError(f"{like} is silent, so it has no spectrum. Give --like some speech.")
    bin_count = min(map(len, spectra))
    reference = np.mean([spectrum[:bin_count] for spectrum in spectra], axis=0)

    def filter_signal(signal: Signal) -> Iterator[Floats]:
        spectrum = compute_long_term_spectrum(signal.read_blocks(), signal.rate)
        if spectrum is None:
            return signal.read_blocks()
        return apply_filter(signal.read_blocks(), design_equalizing_filter(spectrum, reference, settings.strength))

    other_inputs = references.iterate_input_paths()
    rewrite_corpus(corpus, target, filter_signal, command="equalize", other_inputs=other_inputs, jobs=jobs)
