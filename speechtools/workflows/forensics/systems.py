"""The comparison systems. Each fits on some reference speakers, and scores known speakers against recordings."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from speechtools.arrays import Floats, Integers, Mask
from speechtools.io.hdf5.model_file import read_model
from speechtools.models.speaker.gmm_scorer import GmmBackend
from speechtools.models.speaker.long_term import LongTermModel, compute_long_term_measures, fit_long_term_model
from speechtools.models.speaker.plda import fit_plda
from speechtools.settings.verification import BackendSettings
from speechtools.workflows.forensics.measurement import SpeechMeasurements
from speechtools.workflows.training.gmm import load_gmm
from speechtools.workflows.verification.enrollment import BUNDLED_UBM

CASE_SPEAKER = -1


class Condition(NamedTuple):
    """The known speakers or the questioned recordings, all with speech: those of the reference, and then the case's.

    `speakers` indexes the reference speakers, and is CASE_SPEAKER in the case.
    """

    items: Sequence[SpeechMeasurements]
    speakers: Integers

    def select_speakers(self, is_selected: Mask) -> Mask:
        """The mask of the items of the reference speakers in `is_selected`."""
        return (self.speakers != CASE_SPEAKER) & is_selected[self.speakers]


class System(Protocol):
    def score(self, training_speakers: Mask, known_rows: Mask, questioned_rows: Mask) -> Floats:
        """[known rows, questioned rows], fitted on the reference speakers in `training_speakers` alone."""


class EmbeddingSystem:
    """What train-backend, enroll and verify compute, with the known and the questioned side as two conditions."""

    def __init__(self, known: Condition, questioned: Condition) -> None:
        self._sides = known, questioned
        self._embeddings = [np.concatenate([item.features for item in side.items]) for side in self._sides]

    def score(self, training_speakers: Mask, known_rows: Mask, questioned_rows: Mask) -> Floats:
        rows = [side.select_speakers(training_speakers) for side in self._sides]
        speakers = np.concatenate([side.speakers[mask] for side, mask in zip(self._sides, rows, strict=True)])
        plda = fit_plda(
            np.concatenate([embeddings[mask] for embeddings, mask in zip(self._embeddings, rows, strict=True)]),
            np.unique(speakers, return_inverse=True)[1],
            np.repeat([0, 1], [mask.sum() for mask in rows]),
            prior_speakers=BackendSettings().prior_speakers,
        )
        known, questioned = (
            plda.center_embeddings(self._embeddings[condition][mask], np.full(mask.sum(), condition))
            for condition, mask in enumerate((known_rows, questioned_rows))
        )
        return plda.project_models(known, np.ones(len(known))) @ plda.project_tests(questioned).T


class GmmSystem:
    """Scores under the bundled UBM, centered on the training speakers' scores for the same model and recording."""

    def __init__(self, known: Condition, questioned: Condition) -> None:
        self._known, self._questioned = known, questioned

    @cached_property
    def _raw_scores(self) -> Floats:
        backend = GmmBackend(load_gmm(read_model(BUNDLED_UBM, "gmm")))
        models = [backend.enroll(item.features) for item in self._known.items]
        indices = np.arange(len(models))
        tests = (item.features for item in self._questioned.items)
        return np.column_stack([backend.score([test], models.__getitem__, indices, 0 * indices) for test in tests])

    def score(self, training_speakers: Mask, known_rows: Mask, questioned_rows: Mask) -> Floats:
        cohort_models, cohort_tests = (s.select_speakers(training_speakers) for s in (self._known, self._questioned))
        centered = self._raw_scores - self._raw_scores[cohort_models].mean(axis=0)
        return centered[np.ix_(known_rows, questioned_rows)] - centered[np.ix_(known_rows, cohort_tests)].mean(
            axis=1, keepdims=True
        )


class PhoneticSystem:
    """The sum of the scores of the long-term F0 and formant measures."""

    def __init__(self, known: Condition, questioned: Condition) -> None:
        self._questioned = questioned
        self.known_measures, self.questioned_measures = (
            np.array([compute_long_term_measures(item.voiced_tracks_hz) for item in side.items])
            for side in (known, questioned)
        )

    def fit_model(self, training_speakers: Mask) -> LongTermModel:
        rows = self._questioned.select_speakers(training_speakers)
        # Known item i is reference speaker i.
        return fit_long_term_model(self.known_measures[self._questioned.speakers[rows]], self.questioned_measures[rows])

    def score(self, training_speakers: Mask, known_rows: Mask, questioned_rows: Mask) -> Floats:
        model = self.fit_model(training_speakers)
        scores = model.score_measures(self.known_measures[known_rows], self.questioned_measures[questioned_rows])
        return np.where(np.isnan(scores).all(axis=2), np.nan, np.nansum(scores, axis=2))
