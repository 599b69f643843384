"""extract-voice-quality and extract-spectral-moments on a corpus."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from speechtools.errors import MixedCorpusError
from speechtools.features import BlockStream, Column, Grid, Header
from speechtools.io.audio.decoder import AudioDecoder
from speechtools.settings.extraction import SpectralMomentSettings, VoiceQualitySettings
from speechtools.workflows.corpus.chunks import Analyzer
from speechtools.workflows.corpus.sources import Corpus
from speechtools.workflows.extraction.runner import BatchAnalyzer, extract_feature_blocks, find_reference_recording


def extract_voice_quality(corpus: Corpus, settings: VoiceQualitySettings, *, jobs: int | None = None) -> BlockStream:
    from speechtools.frontend.voice_quality.measures import COLUMN_UNITS, measure_voice_quality  # loads the trackers

    signature = settings.to_dict(without=["step", "ceiling"])
    header = _build_header("extract-voice-quality", COLUMN_UNITS, signature, settings, corpus)
    analyzer = partial(measure_voice_quality, settings=settings)
    return extract_feature_blocks(corpus, header, lambda *_: analyzer, jobs)


def extract_spectral_moments(
    corpus: Corpus, settings: SpectralMomentSettings, *, jobs: int | None = None
) -> BlockStream:
    """Moments depend on the band, so without `settings.high_freq` all recordings must have one sample rate."""
    from speechtools.frontend.voice_quality.spectral_moments import COLUMN_UNITS, measure_spectral_moments

    reference_name, reference_rate = find_reference_recording(corpus)
    signature = settings.to_dict(without=["step"]) | {"high_freq": settings.high_freq or reference_rate / 2}
    header = _build_header("extract-spectral-moments", COLUMN_UNITS, signature, settings, corpus)
    analyzer = BatchAnalyzer.from_analyzer(partial(measure_spectral_moments, settings=settings))

    def get_analyzer(audio: AudioDecoder, _: str) -> Analyzer:
        if not settings.high_freq and audio.rate != reference_rate:
            raise MixedCorpusError(
                f"{audio.name} is at {audio.rate} Hz but {reference_name} at {reference_rate} Hz, so their moments "
                f"would cover different bands. Give --high-freq {min(audio.rate, reference_rate) / 2:g}."
            )
        if (
            max_frequency_hz := max(settings.high_freq or 0, settings.low_freq + settings.min_band_hz)
        ) > audio.rate / 2:
            raise MixedCorpusError(
                f"{audio.name} is at {audio.rate} Hz, so it has no band up to {max_frequency_hz:g} Hz. "
                f"Give a --low-freq and a --high-freq within {audio.rate / 2:g} Hz."
            )
        return analyzer

    return extract_feature_blocks(corpus, header, get_analyzer, jobs)


def _build_header(
    command: str,
    column_units: Mapping[str, str],
    signature: Mapping[str, Any],
    settings: VoiceQualitySettings | SpectralMomentSettings,
    corpus: Corpus,
) -> Header:
    columns = tuple(Column(name, unit).append_signature_step(command, signature) for name, unit in column_units.items())
    return Header(columns, Grid(settings.step)).append_history(command, settings.get_changes() | corpus.options)
