"""Matching score files to the systems of a trained fusion, so that they cannot be swapped unnoticed."""

import re
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np

from speechtools.arrays import Floats
from speechtools.errors import InputError, format_truncated_list
from speechtools.evaluation.calibration import compute_order_evidence
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.io.filesystem.readers import get_display_name, shorten_names

# The scores decide an order if its log-likelihood ratio exceeds both limits. The limit per trial keeps a small shift
# between the training and the test conditions from adding up to a decision.
MIN_EVIDENCE_NATS = 5.0
MIN_EVIDENCE_NATS_PER_TRIAL = 0.25


def check_fusion_order(
    sources: Sequence[PathOrStdio], scores: Floats, systems: Sequence[str], score_moments: Floats, model_name: str
) -> None:
    """Require that the file names or the score distributions confirm the order of `systems`, and neither refutes it."""
    named = _match_file_names(sources, systems)
    scores = scores[~np.isnan(scores).any(axis=1)]
    evidence = compute_order_evidence(scores, score_moments)
    min_evidence = max(MIN_EVIDENCE_NATS, MIN_EVIDENCE_NATS_PER_TRIAL * len(scores))
    for i, j in combinations(range(len(systems)), 2):
        if named[i] == j or named[j] == i:
            cause = "are swapped, according to their names"
        elif evidence[i, j] < -min_evidence:
            cause = "are swapped, according to their score distributions"
        elif evidence[i, j] < min_evidence and (named[i], named[j]) != (i, j):
            cause = "cannot be identified by their names or score distributions"
        else:
            continue
        raise InputError(
            f"{get_display_name(sources[i])} and {get_display_name(sources[j])} {cause}. {model_name} fuses "
            f"{format_truncated_list(systems, 20)}: give files with those names in the same order, or --system NAME "
            "for each file."
        )


def _match_file_names(sources: Sequence[PathOrStdio], systems: Sequence[str]) -> list[int | None]:
    """The index of the system that each file name denotes, if any: `eval/plda/scores` denotes `dev_plda`."""
    names, system_words = shorten_names(sources), _find_distinctive_words(systems)
    indices: list[int | None] = []
    for source, name, words in zip(sources, names, _find_distinctive_words(names), strict=True):
        matches = [i for i, system in enumerate(systems) if system == name]
        matches = matches or [i for i, expected in enumerate(system_words) if expected == words]
        # The name of a pipe, such as /dev/fd/63, depends only on its position.
        indices.append(matches[0] if len(matches) == 1 and Path(source).is_file() else None)
    return indices


def _find_distinctive_words(names: Sequence[str]) -> list[set[str]]:
    """The words of each name, without those that all names share."""
    words = [set(re.findall(r"[^\W_]+", name.casefold())) for name in names]
    return [name_words - set.intersection(*words) for name_words in words]
