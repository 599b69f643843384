"""Building the back end that a model file names, and reading its input from an archive."""

import numpy as np

from speechtools.arrays import Floats, Mask, make_column_index
from speechtools.errors import InputError, SettingError
from speechtools.features import SPEECH_DURATION, Header, Utterance, resolve_model_columns
from speechtools.io.hdf5.archive_reader import Archive
from speechtools.io.hdf5.model_file import ModelFile
from speechtools.models.speaker.backend import Backend
from speechtools.models.speaker.embedding_scorer import EmbeddingBackend
from speechtools.models.speaker.plda import Plda
from speechtools.settings.base import format_flag
from speechtools.settings.verification import EnrollSettings, VerifySettings
from speechtools.workflows.scores.durations import is_embedding_archive
from speechtools.workflows.training.frames import MissingValueCounter
from speechtools.workflows.training.gmm import load_gmm

EMBEDDING_BACKENDS = "cosine", "plda"
GMM_OPTIONS = "adapt", "relevance", "top"


def load_backend(model: ModelFile, enroll_settings: EnrollSettings, verify_settings: VerifySettings) -> Backend:
    changes = enroll_settings.get_changes() | verify_settings.get_changes()
    if model.kind != "gmm" and (flags := [format_flag(name) for name in GMM_OPTIONS if name in changes]):
        raise SettingError(f"{flags[0]} is for a GMM, but the back end of {model.name} is {model.kind}. Omit it.")
    match model.kind:
        case "gmm":
            from speechtools.models.speaker.gmm_scorer import GmmBackend

            variance_floor = model["floor"] if enroll_settings.adapt == "all" else None
            return GmmBackend(load_gmm(model), enroll_settings.relevance, verify_settings.top, variance_floor)
        case "codebook":
            from speechtools.models.speaker.vq_scorer import VqBackend

            return VqBackend(model["words"], enroll_settings.seed)
        case "cosine":
            return EmbeddingBackend(len(model.header.columns))
        case "plda":
            plda = Plda(model["condition_means"], model["transform"], model["psi"])
            return EmbeddingBackend(len(model.header.columns), plda)
    raise InputError(f"{model.name} has the unknown back end {model.kind!r}. Upgrade speechtools.")


def make_cosine_model(archive: Archive) -> ModelFile:
    """The cosine back end has no parameters, only the embedding columns of `archive`."""
    columns = tuple(column for column in archive.header.columns if column.name != SPEECH_DURATION)
    return ModelFile(
        "cosine", Header(columns, archive.header.grid, selection=archive.header.selection), {}, archive.name
    )


class BackendInputReader:
    """Reads the columns of an archive that a back end needs, without the rows that have NaN."""

    def __init__(self, archive: Archive, model: ModelFile) -> None:
        self.archive, self.missing_values = archive, MissingValueCounter(model.header.names, archive.name)
        self.reads_embeddings = model.kind in EMBEDDING_BACKENDS
        if self.reads_embeddings:
            if not is_embedding_archive(archive):
                raise InputError(
                    f"{archive.name} does not hold one embedding per utterance. Make it with extract-embeddings or "
                    "import --embeddings."
                )
            if (dimension := len(set(archive.columns) - {SPEECH_DURATION})) != len(model.header.columns):
                raise InputError(
                    f"{archive.name} has embeddings of {dimension} dimensions, but {model.name} has "
                    f"{len(model.header.columns)}. Make both with the same network."
                )
        self.columns = make_column_index(resolve_model_columns(archive.header, archive.name, model.header, model.name))
        self.duration_index = archive.columns.index(SPEECH_DURATION) if SPEECH_DURATION in archive.columns else None

    def read_utterance(self, key: str) -> Utterance:
        utterance = self.archive.read_utterance(key)
        if self.reads_embeddings:
            rows, has_speech = self.weight_embeddings(utterance.frames)
            return utterance.with_frames(rows).select_rows(has_speech)
        frames = utterance.frames[:, self.columns]
        is_complete = len(self.missing_values.drop_incomplete_rows(frames)) == len(frames)
        utterance = utterance.with_frames(frames)
        return utterance if is_complete else utterance.select_rows(np.isfinite(frames).all(axis=1))

    def weight_embeddings(self, archive_rows: Floats) -> tuple[Floats, Mask]:
        """Each embedding followed by its weight, which is its duration or 1 if unknown; and which rows have speech."""
        embeddings = archive_rows[:, self.columns]
        rows = np.ones((len(embeddings), embeddings.shape[1] + 1), np.float32)
        rows[:, :-1] = embeddings
        if self.duration_index is not None:
            durations = archive_rows[:, self.duration_index]
            rows[:, -1] = np.where(np.isnan(durations), 1, durations)
        return rows, np.isfinite(rows).all(axis=1) & embeddings.any(axis=1) & (rows[:, -1] > 0)
