"""train-backend: centering, whitening and PLDA, fitted to the embeddings of reference speakers."""

from itertools import compress

import numpy as np

from speechtools.errors import InputError
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.io.hdf5.archive_reader import Archive
from speechtools.io.hdf5.model_file import ModelFile
from speechtools.io.tables.kaldi_lists import KEY_FIELD, map_keys_to_speakers, read_values
from speechtools.models.speaker.plda import fit_plda
from speechtools.settings.verification import BackendSettings
from speechtools.workflows.parallel import limit_blas_threads
from speechtools.workflows.progress import logger
from speechtools.workflows.scores.trial_speakers import CONDITION_FIELD
from speechtools.workflows.verification.backends import BackendInputReader, make_cosine_model

BLOCK_ROWS = 1 << 12
MIN_SPEAKERS = 2
MIN_CONDITION_SPEAKERS = 2


def train_backend(
    archive: Archive,
    settings: BackendSettings,
    *,
    utt2spk: PathOrStdio | None = None,
    conditions: PathOrStdio | None = None,
) -> ModelFile:
    """`conditions` is a table of each key's recording condition. Utterances with no speech are ignored."""
    archive.require_whole_speakers()
    cosine_model = make_cosine_model(archive)
    reader = BackendInputReader(archive, cosine_model)
    blocks = [np.empty((0, len(archive.columns)), np.float32), *archive.iterate_blocks(BLOCK_ROWS)]
    rows, has_speech = reader.weight_embeddings(np.concatenate(blocks))
    keys = list(compress(compress(archive, archive.get_lengths()), has_speech))
    speakers = np.unique(
        list(map_keys_to_speakers(keys, utt2spk, archive.header.tier_speakers).values()), return_inverse=True
    )[1]
    if (speaker_count := np.sum(np.bincount(speakers) > 1)) < MIN_SPEAKERS:
        raise InputError(
            f"{archive.name} has {speaker_count} speakers with two or more utterances of speech. PLDA needs at least "
            f"{MIN_SPEAKERS}, and about 15 to be useful. Add recordings, or check --utt2spk."
        )
    condition_indices = np.zeros(len(speakers), np.intp)
    if conditions is not None:
        labels = read_values(conditions, keys, KEY_FIELD, CONDITION_FIELD).values()
        names, condition_indices = np.unique([label.casefold() for label in labels], return_inverse=True)
        for index, name in enumerate(names.tolist()):
            if len(set(speakers[condition_indices == index])) < MIN_CONDITION_SPEAKERS:
                raise InputError(
                    f"The condition {name!r} in {conditions} has one speaker, so its mean would remove that speaker's "
                    "voice. Add speakers, or merge it with another condition."
                )
    with limit_blas_threads():
        plda = fit_plda(rows[has_speech, :-1], speakers, condition_indices, prior_speakers=settings.prior_speakers)
    logger.info(f"Trained on {len(keys)} of {len(archive)} utterances, by {speakers.max() + 1} speakers.")
    header = archive.header.append_history(
        "train-backend", settings.get_changes(), columns=cosine_model.header.columns, skipped={}
    )
    return ModelFile("backend", header, vars(plda))
