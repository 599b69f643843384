"""Training a linear discriminant on a summary of each utterance, and scoring utterances with it."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from speechtools.arrays import Floats
from speechtools.errors import InputError, SettingError, format_truncated_list
from speechtools.features import Column
from speechtools.frontend.transforms.dct import compute_dct_coefficients
from speechtools.io.hdf5.archive_reader import Archive
from speechtools.io.hdf5.model_file import ModelFile
from speechtools.models.classifiers import lda
from speechtools.settings.classification import LdaSettings
from speechtools.workflows.classification.batches import encode_labels, encode_values, get_tier_speakers
from speechtools.workflows.parallel import limit_blas_threads, parallel_map
from speechtools.workflows.progress import logger

MAX_FEATURE_COUNT = 2000


def train_lda(
    archive: Archive, labels: Mapping[str, str], settings: LdaSettings, *, speakers: Mapping[str, str] | None = None
) -> ModelFile:
    """`labels` and `speakers` map each key to its label and speaker. `speakers` defaults to those of the tiers."""
    speakers = speakers or get_tier_speakers(archive)
    (names, codes), columns = encode_labels(archive, labels), archive.header.columns
    if settings.terms * len(columns) > MAX_FEATURE_COUNT:
        raise SettingError(
            f"{settings.terms} --terms of {len(columns)} columns exceed {MAX_FEATURE_COUNT} features. Use fewer."
        )
    if len(codes) == len(names):
        raise InputError(
            f"{archive.name} has one utterance for each label, so no within-label variance can be estimated. Give more."
        )
    speaker_indices = encode_values(archive, speakers, "speaker")[1] if speakers else np.zeros_like(codes)
    with limit_blas_threads():
        tokens = compute_token_features(archive, list(range(len(columns))), settings)
        model = lda.fit_discriminant(tokens, codes, speaker_indices)
    unused = [column.name for column, means in zip(columns, tokens.T, strict=False) if np.isnan(means).all()]
    if len(unused) == len(columns):
        raise InputError(f"{archive.name} has no frames, or only NaN. Check the commands that made it.")
    if unused:
        logger.warning(f"{archive.name} has only NaN in {format_truncated_list(unused)}, which are ignored.")
    logger.info(f"Trained on {tokens.shape[1]} values from each of {len(tokens)} utterances.")
    header = archive.header.append_history("train-lda", settings.get_changes(), shard=None, skipped={})
    summary = np.array([settings.terms, settings.duration])
    return ModelFile("lda", header, {"labels": names, "summary": summary, **vars(model)})


def score_lda(
    archive: Archive,
    keys: Sequence[str],
    model: ModelFile,
    columns: list[int],
    speakers: Mapping[str, str] | None,
    jobs: int | None,
) -> Floats:
    """Log-likelihoods [keys, labels]. Speaker offsets are inferred from all utterances in `archive`."""
    discriminant = lda.Discriminant(model["means"], model["within"], model["between"])
    settings = LdaSettings(terms=int(model["summary"][0]), duration=bool(model["summary"][1]))
    key_speakers = dict(
        zip(archive, encode_values(archive, speakers, "speaker")[1].tolist() if speakers else archive, strict=True)
    )
    required_speakers = {key_speakers[key] for key in keys}
    required_utterances = archive.select_keys(key for key in archive if key_speakers[key] in required_speakers)
    with limit_blas_threads():
        tokens = compute_token_features(required_utterances, columns, settings)
    groups: dict[object, list[int]] = {}
    for row, key in enumerate(required_utterances):
        groups.setdefault(key_speakers[key], []).append(row)
    scores = np.empty((len(tokens), len(discriminant.means)))
    results = parallel_map(discriminant.compute_log_likelihoods, (tokens[rows] for rows in groups.values()), jobs)
    for rows, result in zip(groups.values(), results, strict=True):
        scores[rows] = result
    row_indices = {key: row for row, key in enumerate(required_utterances)}
    scores[np.isnan(tokens[:, : len(columns)]).all(axis=1)] = np.nan
    return scores[[row_indices[key] for key in keys]]


def compute_token_features(archive: Archive, columns: list[int], settings: LdaSettings) -> Floats:
    """[utterances, values]: DCT coefficient 0 of all `columns`, then 1 and so on, then log duration."""
    feature_count = settings.terms * len(columns) + settings.duration
    return np.fromiter(
        _iterate_token_features(archive, columns, settings), np.dtype((np.float64, (feature_count,))), len(archive)
    )


def _iterate_token_features(archive: Archive, columns: list[int], settings: LdaSettings) -> Iterator[Floats]:
    frequency_columns = np.flatnonzero([_is_frequency(archive.header.columns[i]) for i in columns])
    for _, _, frames, frame_index in archive.iterate_utterances():
        values = frames[:, columns].astype(np.float64)
        frequencies_hz = values[:, frequency_columns]
        values[:, frequency_columns] = np.log(np.where(frequencies_hz > 0, frequencies_hz, np.nan))
        terms = compute_dct_coefficients(values, frame_index, settings.terms).ravel()
        frame_count = frame_index[-1] - frame_index[0] + 1 if len(frames) else 0.5
        yield np.append(terms, np.log(frame_count * archive.header.grid.step)) if settings.duration else terms


def _is_frequency(column: Column) -> bool:
    """Logs turn the scale factor between speakers into an offset. Normalized values can be negative."""
    return column.unit == "Hz" and all(command != "normalize" for command, _ in column.signature)
