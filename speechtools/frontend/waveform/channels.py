"""Detection of which channels of a recording hold distinct speech.

Two channels hold the same speech if their amplitude envelopes are correlated, which a delay or an inverted phase
between two microphones does not change. An electroglottograph (EGG) shares the microphone's envelope too, but has no
formants. So a fainter channel also counts as distinct if its spectrum shows formants that the loudest one lacks.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from speechtools.arrays import Floats, Mask

FRAME_SECONDS = 0.04
# A channel is silent if its envelope varies by less than this fraction of the loudest channel's RMS envelope.
SILENCE_RATIO_IF_STEADY, SILENCE_RATIO_IF_MODULATED = 10 ** (-30 / 20), 10 ** (-50 / 20)
MIN_SPEECH_MODULATION = 0.35  # the envelope's standard deviation over its RMS
MIN_SUSTAINED_VOWEL_RATIO = 10 ** (-20 / 20)
MIN_ENVELOPE_CORRELATION = 0.9
BAND_EDGES_HZ = 60, 450, 700, 1000, 1400, 1900, 2500, 3400
FORMANT_BANDS = slice(2, None)
SPECTRA_PER_BLOCK = 64
MAX_FORMANT_BAND_EXCESS_DB = 9.0
MIN_SPECTRAL_SHAPE_CORRELATION = 0.5
MIN_DOMINANCE_RATIO = 1.5  # of power


class ChannelAnalysis(NamedTuple):
    speech_channels: list[int]  # the index of the loudest channel, then of those that hold distinct speech
    envelopes: Floats  # [channels, frames]
    frame_seconds: float

    def find_dominant_channel(self, spans: Sequence[tuple[float, float]]) -> int | None:
        """The channel that has the largest fraction of its energy within `spans`, or None if none stands out."""
        is_inside = np.zeros(self.envelopes.shape[1], bool)
        for start, end in spans:
            is_inside[int(start / self.frame_seconds) : int(end / self.frame_seconds) + 1] = True
        power = self.envelopes[self.speech_channels] ** 2
        fractions = power[:, is_inside].sum(axis=1) / power.sum(axis=1)
        second, first = np.argsort(fractions)[-2:]
        return self.speech_channels[first] if fractions[first] > MIN_DOMINANCE_RATIO * fractions[second] else None


def analyze_channels(blocks: Iterable[Floats], rate: int) -> ChannelAnalysis:
    """`blocks` are [samples, channels]."""
    frame_length = round(FRAME_SECONDS * rate)
    envelope_parts, band_parts = [], []
    for block in blocks:
        length = min(frame_length, len(block))
        frames = np.ascontiguousarray(block[: len(block) // length * length].T).reshape(block.shape[1], -1, length)
        envelope_parts.append(envelope := frames.std(axis=2))
        loudest_frames = np.argsort(-envelope.sum(axis=0))[: min(SPECTRA_PER_BLOCK, envelope.shape[1] // 2 + 1)]
        band_parts.append(_compute_band_powers(frames[:, loudest_frames], rate))
    if not envelope_parts:
        return ChannelAnalysis([0], np.empty((1, 0)), FRAME_SECONDS)
    envelopes = np.concatenate(envelope_parts, axis=1, dtype=np.float64)
    levels = np.linalg.norm(envelopes, axis=1)
    loudest = int(levels.argmax())
    variations = envelopes - envelopes.mean(axis=1, keepdims=True)
    spreads = np.linalg.norm(variations, axis=1)
    is_distinct = variations @ variations[loudest] < MIN_ENVELOPE_CORRELATION * spreads * spreads[loudest]
    has_more_formants = _find_channels_with_more_formants(np.concatenate(band_parts, axis=1), loudest)
    is_distinct |= has_more_formants
    # A steady sound, such as the hiss of an unused input, is not speech.
    is_modulated = spreads > MIN_SPEECH_MODULATION * levels
    is_audible = spreads > np.where(is_modulated, SILENCE_RATIO_IF_MODULATED, SILENCE_RATIO_IF_STEADY) * levels[loudest]
    if not is_modulated[loudest]:  # a sustained vowel, which is steady on the microphone too
        is_audible |= has_more_formants & (levels > MIN_SUSTAINED_VOWEL_RATIO * levels[loudest])
    return ChannelAnalysis(
        [loudest, *np.flatnonzero(is_distinct & is_audible).tolist()], envelopes, frame_length / rate
    )


def _compute_band_powers(frames: Floats, rate: int) -> Floats:
    """[channels, frames, bands] from [channels, frames, samples]."""
    length = frames.shape[2]
    windowed = (frames - frames.mean(axis=2, keepdims=True)) * np.hanning(length).astype(np.float32)
    bands = np.digitize(np.fft.rfftfreq(length, 1 / rate), BAND_EDGES_HZ)
    membership = bands[:, None] == np.arange(1, len(BAND_EDGES_HZ))
    return np.abs(np.fft.rfft(windowed, norm="forward")) ** 2 @ membership.astype(np.float64) + 1e-30


def _find_channels_with_more_formants(band_powers: Floats, reference: int) -> Mask:
    """Flag each channel that has much more of its power in the formant bands than channel `reference` has.

    Also flag one whose spectral shape varies more over time than that of `reference`, and independently of it.
    """
    totals = band_powers.sum(axis=1)
    formant_db = 10 * np.log10(totals[:, FORMANT_BANDS].sum(axis=1) / totals.sum(axis=1))
    shapes = np.log(band_powers + 1e-4 * band_powers.sum(axis=2, keepdims=True))
    shapes -= shapes.mean(axis=2, keepdims=True)
    shapes = (shapes - shapes.mean(axis=1, keepdims=True)).reshape(len(shapes), -1)
    spreads = np.linalg.norm(shapes, axis=1)
    is_independent = shapes @ shapes[reference] < MIN_SPECTRAL_SHAPE_CORRELATION * spreads * spreads[reference]
    has_excess: Mask = formant_db > formant_db[reference] + MAX_FORMANT_BAND_EXCESS_DB
    return has_excess | (is_independent & (spreads > spreads[reference]))
