"""extract-embeddings: one row for each utterance, with the embedding and the duration of its speech."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from speechtools.arrays import Floats, Mask
from speechtools.errors import SettingError, format_truncated_list
from speechtools.features import SPEECH_DURATION, Column, Grid, Header, Stream, Utterance
from speechtools.frontend.cepstra.embedding_input import FRONT_ENDS, compute_embedding_input
from speechtools.frontend.vad.detector import SPEECH_THRESHOLD, compute_speech_probability
from speechtools.frontend.waveform.telephone import TELEPHONE_RATE_HZ, simulate_telephone
from speechtools.io.interchange.onnx import EmbeddingNetwork
from speechtools.models.speaker.cosine import normalize_length, pool_embeddings
from speechtools.settings.extraction import DEFAULT_EMBEDDING_MODEL, EmbeddingSettings
from speechtools.workflows.corpus.sources import Corpus
from speechtools.workflows.corpus.waveforms import Waveform, map_waveforms
from speechtools.workflows.extraction.runner import record_corpus_selection
from speechtools.workflows.progress import logger

CHUNK_S = 30.0  # A network's memory grows with its input, so longer utterances are embedded in chunks.
MIN_SPEECH_S = 0.3
MARGIN_FRAMES = 25  # on each side of speech, since the networks are trained on audio with its short pauses
GRID = Grid()


class SpeechEmbedding(NamedTuple):
    """`vector` has unit length, or is NaN if there was less speech than MIN_SPEECH_S."""

    vector: Floats
    speech_duration_s: float


class Embedder:
    """A network with its front end."""

    def __init__(self, model: str | None, front_end: str | None) -> None:
        self.network = EmbeddingNetwork(model or DEFAULT_EMBEDDING_MODEL)
        self.front_end = _resolve_front_end(self.network, front_end)
        config = FRONT_ENDS[self.front_end]
        rate = self.network.metadata.get("sample_rate", "")
        self.config = config._replace(
            rate=int(rate) if rate.isdecimal() else config.rate, band_count=self.network.band_count
        )

    def embed_speech(self, samples: Floats, rate: int, is_speech: Mask, *, telephone: bool = False) -> SpeechEmbedding:
        """Embed the speech frames and their margins. With `telephone`, average with a simulated call's embedding."""
        duration_s = int(is_speech.sum()) * GRID.step
        if duration_s < MIN_SPEECH_S:
            return SpeechEmbedding(np.full(self.network.dimension, np.nan), duration_s)
        nearby_counts = np.convolve(is_speech, np.ones(2 * MARGIN_FRAMES + 1))[MARGIN_FRAMES:-MARGIN_FRAMES]
        times, versions = GRID.compute_times(np.flatnonzero(nearby_counts)), [(samples, rate)]
        if telephone:
            versions.append((simulate_telephone(samples, rate), TELEPHONE_RATE_HZ))
        vectors = [
            self.network.compute_embedding(compute_embedding_input(*version, times, self.config))
            for version in versions
        ]
        return SpeechEmbedding(normalize_length(normalize_length(np.array(vectors)).sum(axis=0)), duration_s)


def extract_embeddings(
    corpus: Corpus, settings: EmbeddingSettings, *, model: str | None = None, jobs: int | None = None
) -> Stream:
    embedder = Embedder(model, settings.preset)

    def embed_waveform(waveform: Waveform) -> SpeechEmbedding:
        is_speech = find_speech_frames(waveform) if settings.detect_speech else _compute_frame_times(waveform) >= 0
        return embedder.embed_speech(waveform.samples, waveform.rate, is_speech, telephone=settings.telephone)

    skipped: dict[str, str] = {}
    starts = {segment.key: segment.start for recording in corpus.recordings for segment in recording.segments}

    def iterate_utterances() -> Iterator[Utterance]:
        keys_without_speech = []
        for key, recording, chunks in map_waveforms(
            corpus, embed_waveform, jobs=jobs, skipped=skipped, chunk_seconds=CHUNK_S
        ):
            vector, duration_s = pool_chunks(chunks)
            if np.isnan(vector[0]):
                keys_without_speech.append(key)
            row = np.append(vector, duration_s).astype(np.float32)
            yield Utterance(key, recording, row[None], np.array([GRID.find_first_frame(starts[key])]))
        if keys_without_speech:
            logger.warning(
                f"{format_truncated_list(keys_without_speech)}: under {MIN_SPEECH_S:g} s of speech, so the embedding "
                "is NaN and every score will be NA."
            )

    # Speech detection and --telephone change the input and not the embedding space, so they are in the history only.
    signature = {"model": f"sha256:{embedder.network.sha256}", "front_end": embedder.front_end}
    columns = (
        *(Column(f"e{i + 1}", "", (("extract-embeddings", signature),)) for i in range(embedder.network.dimension)),
        Column(SPEECH_DURATION, "s", (("extract-embeddings", {}),)),
    )
    options = {"model": model and Path(model).name} | settings.get_changes() | corpus.options
    header = Header(columns, GRID).append_history("extract-embeddings", options)
    return Stream(record_corpus_selection(header, corpus), iterate_utterances(), skipped)


def find_speech_frames(waveform: Waveform) -> Mask:
    times = _compute_frame_times(waveform)
    return compute_speech_probability(waveform.samples, waveform.rate, times) > SPEECH_THRESHOLD


def pool_chunks(chunks: Sequence[SpeechEmbedding]) -> SpeechEmbedding:
    """The embedding of several chunks together. Its duration counts only the chunks that have a vector."""
    usable = [chunk for chunk in chunks if not np.isnan(chunk.vector[0])]
    if not usable:
        return SpeechEmbedding(chunks[0].vector, sum(chunk.speech_duration_s for chunk in chunks))
    vectors, durations_s = map(np.array, zip(*usable, strict=True))
    return SpeechEmbedding(pool_embeddings(vectors, durations_s), float(durations_s.sum()))


def _compute_frame_times(waveform: Waveform) -> Floats:
    return GRID.compute_times(np.arange(GRID.count_frames(len(waveform.samples) / waveform.rate)))


def _resolve_front_end(network: EmbeddingNetwork, requested: str | None) -> str:
    declared = "wespeaker" if network.name == DEFAULT_EMBEDDING_MODEL else network.metadata.get("framework", "").lower()
    if declared in FRONT_ENDS and requested in (None, declared):
        return declared
    if declared:
        remedy = "Omit --preset" if declared in FRONT_ENDS else "Give a WeSpeaker or 3D-Speaker model"
        raise SettingError(f"The metadata of {network.name} names the front end {declared!r}. {remedy}.")
    if requested is None:
        raise SettingError(
            f"The metadata of {network.name} does not name its front end. Give --preset {' or '.join(FRONT_ENDS)}."
        )
    return requested
