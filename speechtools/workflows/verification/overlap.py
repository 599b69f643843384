"""Detecting a test that was part of a model's enrollment, from hashes that the speakers file stores.

Two directories may use one key for different audio, so an utterance is identified by its features: by a hash of all of
them, and by hashes of short excerpts at fixed times, which match any cut of the same audio. Disjoint segments of a
recording share no features, and neither do embeddings of different cuts. Those are identified by the recording's name,
unless one key has different features on the two sides, which shows that names are reused.
"""

import hashlib
import math
from collections.abc import Iterable, Sequence

import numpy as np

from speechtools.arrays import Integers
from speechtools.features import Utterance
from speechtools.io.hdf5.speakers_file import Provenance

# Fewer values than this may coincide for different audio.
MIN_IDENTIFYING_VALUES = 64
EXCERPT_STEP_FRAMES = 32
EXCERPT_VALUES = 128
# An excerpt whose slopes change sign less often than this, such as digital silence, identifies nothing.
MIN_SIGN_CHANGE_FRACTION = 0.25


def compute_source_hashes(utterances: Iterable[Utterance]) -> Integers:
    """The hashes to store with a model that was enrolled on `utterances`."""
    hashes = set()
    for utterance in utterances:
        role = "recording" if utterance.key == utterance.recording else "segment"
        hashes |= {*_hash_features(utterance), _hash_name("key", utterance.key), _hash_name(role, utterance.recording)}
    return np.array(sorted(hashes), np.uint64)


class EnrollmentIndex:
    """Finds models by their stored hashes."""

    def __init__(self, provenances: Sequence[Provenance]) -> None:
        hashes = np.concatenate([np.empty(0, np.uint64), *(provenance.source_hashes for provenance in provenances)])
        order, counts = np.argsort(hashes), [len(provenance.source_hashes) for provenance in provenances]
        self._hashes, self._models = hashes[order], np.repeat(np.arange(len(provenances)), counts)[order]

    def find_models(self, utterances: Iterable[Utterance]) -> set[int]:
        """The indices of the models that were enrolled on any of `utterances`, or on another part of its recording."""
        models: set[int] = set()
        for utterance in utterances if len(self._hashes) else ():
            is_segment, is_embedding = utterance.key != utterance.recording, len(utterance.frames) == 1
            roles = ["segment"] * (is_segment or is_embedding) + ["recording"] * (is_segment and is_embedding)
            if same_name := self._look_up([_hash_name(role, utterance.recording) for role in roles]):
                models |= same_name - self._look_up([_hash_name("key", utterance.key)])
            models |= self._look_up(_hash_features(utterance))
        return models

    def _look_up(self, hashes: list[int]) -> set[int]:
        queries = np.array(hashes, np.uint64)
        starts, stops = (self._hashes.searchsorted(queries, side).tolist() for side in ("left", "right"))
        return {model for a, b in zip(starts, stops, strict=True) if a < b for model in self._models[a:b].tolist()}


def _hash_features(utterance: Utterance) -> list[int]:
    """Frames are hashed by the signs of their differences, which mean and variance normalization preserves."""
    key, _, frames, frame_index = utterance
    if frames[1:].size < MIN_IDENTIFYING_VALUES:
        return [_hash_bytes(frames.tobytes() + key.encode() * (frames.size < MIN_IDENTIFYING_VALUES))]
    is_rising, length = frames[1:] > frames[:-1], max(2, math.ceil(EXCERPT_VALUES / frames.shape[1]))
    starts = np.flatnonzero(frame_index[:-length] % EXCERPT_STEP_FRAMES == 0)
    excerpts = is_rising[starts[:, None] + np.arange(length)]
    is_distinctive = (excerpts[:, 1:] != excerpts[:, :-1]).mean(axis=(1, 2)) >= MIN_SIGN_CHANGE_FRACTION
    return [
        _hash_bytes(np.packbits(is_rising).tobytes()),
        *(_hash_bytes(e.tobytes()) for e in excerpts[is_distinctive]),
    ]


def _hash_name(role: str, name: str) -> int:
    return _hash_bytes(f"{role} {name}".encode())


def _hash_bytes(data: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest())
