"""Selection of tokens, and their labels from tables or TextGrids."""

import unicodedata
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from speechtools.errors import InputError, format_truncated_list
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.io.tables.kaldi_lists import KEY_FIELD, LABEL_FIELD, read_values
from speechtools.workflows.corpus import textgrids
from speechtools.workflows.corpus.alphabets import find_vowels, split_stress
from speechtools.workflows.corpus.textgrids import Token
from speechtools.workflows.progress import logger

DURATION_TOLERANCE_SECONDS = 1e-6


@dataclass(frozen=True)
class TokenSelection:
    """The options that define a command's tokens.

    `segments` is a table, a TextGrid or a directory of TextGrids. `only` has comma-separated label patterns and token
    keys. `labels` is a table or TextGrids that override the labels. `min_duration` is in seconds.
    """

    segments: PathOrStdio | None = None
    tier: str | None = None
    only: str | None = None
    labels: PathOrStdio | None = None
    word_tier: str | None = None
    join_tiers: Sequence[str] = ()
    min_duration: float = 0.0


def is_textgrid(source: PathOrStdio) -> bool:
    """Whether `source` is a TextGrid or a directory of them, as opposed to a table."""
    return Path(source).is_dir() or Path(source).suffix.lower() == ".textgrid"


def read_tokens(selection: TokenSelection, recordings: Collection[str], *, is_subset: bool = False) -> list[Token]:
    """The selected tokens in the TextGrids of `recordings`. With `is_subset`, other TextGrids are not an error."""
    source = selection.segments
    assert source is not None
    paths, unmatched = textgrids.match_textgrids(source, recordings)
    if unmatched and is_subset and paths:
        logger.warning(f"The TextGrids {format_truncated_list(unmatched)} have no recording and are ignored.")
    elif unmatched:
        raise InputError(
            f"There is no recording for {format_truncated_list(unmatched)}; there are "
            f"{format_truncated_list(recordings)}. Give each TextGrid the name of its recording, or remove it."
        )
    if Path(source).is_dir() and (unlabeled := [name for name in recordings if name not in paths]):
        logger.warning(
            f"{source} has no TextGrid for the recordings {format_truncated_list(unlabeled)}, which are ignored."
        )
    tiers = selection.tier, selection.word_tier, selection.join_tiers
    tokens = [
        token
        for name in recordings
        if name in paths
        for token in textgrids.read_textgrid_tokens(paths[name], name, *tiers)
    ]
    if not tokens:
        raise InputError(f"The selected tier of {source} has no labels. Choose another with --tier.")
    return filter_tokens(tokens, selection, source)


def filter_tokens(
    tokens: list[Token], selection: TokenSelection, source: PathOrStdio, label_tier: str | None = None
) -> list[Token]:
    """Apply `labels` (from their tier `label_tier`), `only` and `min_duration` of `selection`."""
    if selection.labels is not None:
        labels = read_labels(selection.labels, [token.key for token in tokens], label_tier)
        tokens, source = [token._replace(label=labels[token.key]) for token in tokens], selection.labels
    if selection.only is not None:
        names = (
            [token.key for token in tokens],
            [token.label for token in tokens],
            [token.recording for token in tokens],
        )
        tokens = [tokens[index] for index in match_tokens(selection.only, source, *names)]
    if selection.min_duration:
        threshold = selection.min_duration - DURATION_TOLERANCE_SECONDS
        if not (tokens := [token for token in tokens if token.end - token.start >= threshold]):
            raise InputError(f"No token of {source} lasts {selection.min_duration:g} s. --min-duration is in seconds.")
    return tokens


def read_labels(source: PathOrStdio, keys: Collection[str], tier: str | None = None) -> dict[str, str]:
    """The label of each of `keys`, from a table of key and label or from the TextGrids that defined the tokens.

    With `tier`, a token gets that tier's label at its midpoint, so that a phone can be labelled by its word.
    """
    if not is_textgrid(source):
        return read_values(source, keys, KEY_FIELD, LABEL_FIELD)
    paths, _ = textgrids.match_textgrids(source, set(filter(None, map(textgrids.parse_key_recording, keys))))
    labels: dict[str, str] = {}
    for recording, path in paths.items():
        labels |= textgrids.read_textgrid_labels(path, recording, tier)
    if missing := [key for key in keys if not labels.get(key)]:
        raise InputError(
            f"{source} has no label for {format_truncated_list(missing)}. Extract the features with "
            f"--segments {source}, and again after moving a boundary."
        )
    return {key: labels[key] for key in keys}


def match_tokens(
    only: str, source: PathOrStdio, keys: Sequence[str], labels: Sequence[str], recordings: Sequence[str] = ()
) -> list[int]:
    """The indices of the tokens that `only` selects.

    `only` is a comma-separated list of labels, token keys, ARPAbet vowels without stress, shell patterns and the word
    `vowels`. An item prefixed with `!` excludes tokens. An existing label is always literal: `?` and `!\\` are X-SAMPA.
    """
    label_set, key_set = set(labels), set(keys)
    if not any(label_set) and not key_set.issuperset(only.split(",")):
        raise InputError(f"--only selects by label, and {source} has none. Give --labels, or TextGrids.")
    items = [item.strip() for item in unicodedata.normalize("NFC", only).split(",")]
    exclusions = [item for item in items if item.startswith("!") and item not in label_set]

    def match_item(item: str) -> set[str]:
        if item in label_set or item in key_set:
            return {item}
        if item == "vowels":
            matches = _find_corpus_vowels(label_set - excluded - set(items), labels, recordings, source)
        else:
            matches = {label for label in label_set if fnmatchcase(label, item) or split_stress(label)[0] == item}
        if not matches:
            raise InputError(
                f"No label or key in {source} matches {item!r}; the labels are "
                f"{format_truncated_list(sorted(label_set), 80)}."
            )
        return matches

    excluded: set[str] = set()
    excluded.update(*[match_item(item[1:]) for item in exclusions])
    included = set().union(*(match_item(item) for item in items if item not in exclusions)) or label_set
    indices = [
        index
        for index, pair in enumerate(zip(keys, labels, strict=True))
        if not included.isdisjoint(pair) and excluded.isdisjoint(pair)
    ]
    if not indices:
        raise InputError(f"{only!r} excludes every token of {source}. Remove an exclusion.")
    return indices


def _find_corpus_vowels(
    candidates: set[str], labels: Sequence[str], recordings: Sequence[str], source: PathOrStdio
) -> set[str]:
    """The vowels among `candidates`. If no alphabet fits the corpus, each recording may have its own."""
    with suppress(InputError):
        return find_vowels(candidates, source)
    label_sets: dict[str, set[str]] = {}
    for recording, label in zip(recordings, labels, strict=False):
        label_sets.setdefault(recording, set()).update({label} & candidates)
    with suppress(InputError):
        vowel_sets = [find_vowels(label_set, source) for label_set in label_sets.values()]
        vowels = set().union(*vowel_sets)
        # A label that is a vowel in only some of the recordings stays unclassified.
        if vowels and all(
            own == vowels & present for own, present in zip(vowel_sets, label_sets.values(), strict=True)
        ):
            return vowels
    return find_vowels(candidates, source)
