"""spectra: the spectral envelopes of one frame, as a table."""

import math
from dataclasses import replace

import numpy as np

from speechtools.arrays import Floats
from speechtools.errors import InputError, format_truncated_list
from speechtools.frontend.cepstra.envelopes import compute_frame_spectra
from speechtools.frontend.cepstra.mfcc import DIGITAL_SILENCE_LOG_ENERGY, build_mfcc_plan
from speechtools.frontend.framing import compute_window_starts, resample
from speechtools.settings.extraction import MfccSettings
from speechtools.workflows.corpus.sources import Corpus
from speechtools.workflows.corpus.waveforms import Waveform, map_waveforms
from speechtools.workflows.extraction.mfcc import extract_mfcc
from speechtools.workflows.progress import logger

SPECTRA_COLUMNS = "Frequency (Hz)", "DFT", "from MFCCs", "LPC"


def compute_spectra_table(corpus: Corpus, *, key: str | None = None, time: float | None = None) -> Floats:
    """`SPECTRA_COLUMNS` for the frame nearest to `time` (default: the loudest) of `key` (default: the first)."""
    sources = {cut.key: (recording, cut) for recording in corpus.all_recordings for cut in recording.segments}
    if (key := key or next(iter(sources))) not in sources:
        raise InputError(
            f"The audio has no key {key!r}; it has {format_truncated_list(sources)}. Give one of them as --key."
        )
    recording, segment = sources[key]
    with recording.open() as audio:
        settings = MfccSettings().resolve_rate(audio.rate)
    corpus = replace(corpus, recordings=[recording], all_recordings=[recording], skip_bad=False)
    stream = extract_mfcc(corpus, settings, jobs=1)
    utterance = next(utterance for utterance in stream.utterances if utterance.key == key)
    times, log_energy = stream.header.grid.compute_times(utterance.frame_index), utterance.frames[:, -1]
    is_candidate = log_energy > DIGITAL_SILENCE_LOG_ENERGY
    if time is not None:
        is_candidate &= np.abs(times - time) <= 0.501 * settings.step
    if not is_candidate.any():
        location = "" if time is None else f" at {time:g} s"
        raise InputError(f"{key} has no sound{location}. Choose another --key or --time.")
    row = np.where(is_candidate, log_energy, 0).argmax()
    logger.info(f"The frame is at {times[row]:.4f} s in {utterance.recording}.")

    # A whole second is a sample boundary at every rate. The margin lets the resampler settle.
    plan, start_s = build_mfcc_plan(settings), max(0, int(times[row]) - 1)
    starts = compute_window_starts(times[row : row + 1] - start_s, plan.rate, len(plan.window)) - 1

    def read_frame(waveform: Waveform) -> Floats:
        samples = resample(waveform.samples, waveform.rate, plan.rate)
        length = len(plan.window) + 1
        return np.pad(samples, length)[length + starts[0] :][:length]

    remainder = recording._replace(cuts=(segment._replace(start=start_s, end=math.inf),))
    (chunks,) = map_waveforms(replace(corpus, recordings=[remainder]), read_frame, jobs=1, skipped={})
    return compute_frame_spectra(chunks.results[0], utterance.frames[row, :-1], settings)
