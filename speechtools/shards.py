"""Partitioning a corpus among jobs, and checking that a set of shards is complete."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from speechtools.errors import InputError, format_truncated_list
from speechtools.features import Header, Shard, find_compatible_columns
from speechtools.keys import find_duplicates
from speechtools.selection import merge_selections


class _ShardFile(NamedTuple):
    shard: Shard
    history: tuple[str, ...]
    name: str


def select_shard(names: Sequence[str], sizes: Sequence[int], shard: Shard) -> tuple[slice, Shard]:
    """The items of `shard` in a contiguous partition that balances their `sizes`, and the shard with its plan."""
    weights = np.maximum(np.asarray(sizes, np.float64), 1)
    shard_indices = ((np.cumsum(weights) - weights / 2) * shard.count / max(1, weights.sum())).astype("<i8") + 1
    plan = hashlib.sha256("\n".join(names).encode() + shard_indices.tobytes()).hexdigest()[:16]
    start, stop = np.searchsorted(shard_indices, [shard.index, shard.index + 1]).tolist()
    return slice(start, stop), replace(shard, plan=plan)


def merge_headers(headers: Sequence[Header], names: Sequence[str]) -> Header:
    """The header of several files read as one. They must hold the same features, and all shards of any partition."""
    first = headers[0]
    partitions: dict[str, list[_ShardFile]] = defaultdict(list)
    for header, name in zip(headers, names, strict=True):
        if header.columns != first.columns:
            find_compatible_columns(header.columns, name, first.columns, names[0], exact_deltas=True)
            if [(c.name, c.unit) for c in header.columns] != [(c.name, c.unit) for c in first.columns]:
                raise InputError(f"{name} has other columns than {names[0]}. Make them alike with select --columns.")
        require_same_grid(header, name, first, names[0])
        if header.shard:
            partitions[header.shard.plan].append(_ShardFile(header.shard, header.history, name))
    for plan in partitions:
        _check_partition(partitions, plan)
    histories = sorted({header.history for header in headers})
    lines = first.history if len(histories) == 1 else dict.fromkeys(line for history in histories for line in history)
    return replace(
        combine_key_tables(first, headers),
        history=tuple(lines),
        shard=None,
        selection=merge_selections([header.selection for header in headers]),
    )


def combine_key_tables(base: Header, headers: Sequence[Header]) -> Header:
    """`base` with the union of the `skipped` and `tier_speakers` of `headers`."""
    return replace(
        base,
        skipped={key: reason for header in headers for key, reason in header.skipped.items()},
        tier_speakers={prefix: speaker for header in headers for prefix, speaker in header.tier_speakers.items()},
    )


def require_same_grid(header: Header, name: str, other: Header, other_name: str) -> None:
    if header.grid != other.grid:
        actual, expected = (f"every {grid.step:g} s from {grid.first:g} s" for grid in (header.grid, other.grid))
        raise InputError(
            f"{name} has a frame {actual}, but {other_name} {expected}. Extract both with the same --step."
        )


def _check_partition(partitions: Mapping[str, Sequence[_ShardFile]], plan: str) -> None:
    """Require each shard of `plan` exactly once, and all of them from the same commands."""
    files = partitions[plan]
    first = files[0]
    if duplicates := find_duplicates(str(file.shard) for file in files):
        names = format_truncated_list(file.name for file in files if str(file.shard) == duplicates[0])
        raise InputError(f"Shard {duplicates[0]} is repeated, in {names}. Give each shard once.")
    for shard, history, name in files:
        if shard.count != first.shard.count:
            raise InputError(
                f"{name} is shard {shard}, but {first.name} is shard {first.shard}. Give the shards of one run."
            )
        if history != first.history:
            raise InputError(
                f"{name} was made by `{' | '.join(history)}`, but {first.name} by `{' | '.join(first.history)}`. "
                "Make all shards with the same settings."
            )
    count, present = first.shard.count, {file.shard.index for file in files}
    if missing := [f"{index}/{count}" for index in range(1, count + 1) if index not in present]:
        other_names = [file.name for other_plan in partitions if other_plan != plan for file in partitions[other_plan]]
        hint = f" ({format_truncated_list(other_names)}: made from other input or for another N)" if other_names else ""
        raise InputError(
            f"The shards of {first.name} are incomplete: {format_truncated_list(missing)} missing{hint}. Give them all."
        )
