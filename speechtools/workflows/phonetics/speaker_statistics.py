"""The columns of `measure` that depend on a speaker's other tokens: normalized values and outlier scores."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

from speechtools.arrays import Floats, Integers
from speechtools.errors import InputError, format_truncated_list
from speechtools.frontend.transforms import token_statistics
from speechtools.frontend.transforms.token_measures import MeasurementPoint, is_location_measure
from speechtools.frontend.transforms.token_statistics import group_indices
from speechtools.workflows.corpus.alphabets import find_vowels, split_stress
from speechtools.workflows.corpus.textgrids import Token
from speechtools.workflows.progress import logger

type Tracks = Mapping[str, Floats]
"""Column name -> [tokens, points]."""

MIN_VOWEL_CATEGORY_COUNT = 3
MIN_RELATIVE_SCALE = 0.02  # of a frequency: about the measurement error
# Tracker diagnostics, which are not properties of a token.
DIAGNOSTIC_COLUMN_PREFIXES = "voicing", "ceiling", "sd_", "speech"


def find_reference_tokens(tokens: Sequence[Token], *, vowels_only: bool) -> list[tuple[Integers, Integers]]:
    """For each speaker who can be normalized, the indices of their tokens and of those that define the parameters."""
    labels = {token.label for token in tokens}
    if vowels_only:
        with suppress(InputError):  # labels in no known alphabet, such as words, are all used
            labels = find_vowels(labels, "") or labels
    references, rejected = [], []
    for speaker, rows in group_indices(token.speaker for token in tokens).items():
        reference = [row for row in rows.tolist() if tokens[row].label in labels]
        if len({split_stress(tokens[row].label)[0] or row for row in reference}) < MIN_VOWEL_CATEGORY_COUNT:
            rejected.append(speaker)
        else:
            references.append((rows, np.array(reference)))
    problem = (
        f"The speakers {format_truncated_list(rejected)} have fewer than {MIN_VOWEL_CATEGORY_COUNT} distinct vowels"
    )
    if not references:
        raise InputError(f"{problem}, too few to normalize. Widen --only, or group the recordings with --utt2spk.")
    if rejected:
        logger.warning(f"{problem}. Their normalized values are NA.")
    return references


def normalize_formants(
    method: str,
    formants: Tracks,
    points: list[MeasurementPoint],
    reference_points: list[int],
    speakers: list[tuple[Integers, Integers]],
) -> dict[str, Floats]:
    """Lobanov's or Nearey's normalization. All points share the parameters, so a trajectory keeps its shape."""
    is_location = np.array(list(map(is_location_measure, points)))
    normalized = {name: np.full_like(values, np.nan) for name, values in formants.items()}
    for rows, reference_rows in speakers:
        reference = {name: values[reference_rows][:, reference_points] for name, values in formants.items()}
        for name, values in formants.items():
            if method == "lobanov":
                offset, scale = token_statistics.estimate_lobanov_parameters(reference[name])
            else:
                offset, scale = 0.0, token_statistics.estimate_nearey_scale(reference["F1"], reference["F2"])
            normalized[name][rows] = (values[rows] - offset * is_location) / scale
    return normalized


def center_on_speaker_median(
    values: Floats, medians: Floats, points: list[MeasurementPoint], tokens: Sequence[Token]
) -> Floats:
    """`values` [tokens, points] minus the median over each speaker's tokens of `medians` [tokens]."""
    is_location, centered = np.array(list(map(is_location_measure, points))), values.copy()
    for rows in group_indices(token.speaker for token in tokens).values():
        if len(finite := medians[rows][np.isfinite(medians[rows])]):
            centered[rows] -= np.median(finite) * is_location
    return centered


def score_outliers(features: Mapping[str, Floats], frequencies: Sequence[str], tokens: Sequence[Token]) -> Floats:
    """Each token's robust distance in `features` (name -> [tokens]) from its speaker's tokens with the same label.

    The features named in `frequencies` are compared on a logarithmic scale. Stress variants are pooled.
    """
    if not (names := [name for name in features if not name.startswith(DIAGNOSTIC_COLUMN_PREFIXES)]):
        return np.full(len(tokens), np.nan)
    values = np.column_stack([features[name] for name in names])
    is_frequency = np.isin(names, frequencies)
    values[:, is_frequency] = np.log(np.where(values[:, is_frequency] > 0, values[:, is_frequency], np.nan))
    min_scales = np.where(is_frequency, MIN_RELATIVE_SCALE, 1e-6)
    speakers = token_statistics.encode_keys(token.speaker for token in tokens)
    categories = token_statistics.encode_keys((token.speaker, split_stress(token.label)[0]) for token in tokens)
    return token_statistics.compute_outlier_scores(values, speakers, categories, min_scales)
