"""measure: a table with one row for each token."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from speechtools.arrays import Floats
from speechtools.errors import InputError, SettingError, format_truncated_list
from speechtools.features import match_columns
from speechtools.frontend.transforms.token_measures import STATISTICS, MeasurementPoint
from speechtools.frontend.transforms.token_statistics import hertz_to_bark, hertz_to_semitones
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.io.hdf5.archive_reader import Archive, open_archive
from speechtools.keys import find_duplicates
from speechtools.settings.phonetics import MeasureSettings
from speechtools.workflows.corpus.alphabets import split_stress
from speechtools.workflows.corpus.labels import TokenSelection
from speechtools.workflows.corpus.textgrids import Token
from speechtools.workflows.phonetics import speaker_statistics
from speechtools.workflows.phonetics.token_frames import FORMANT_NAME, is_in_hertz, measure_archive
from speechtools.workflows.phonetics.token_sources import assign_speakers, find_tokens
from speechtools.workflows.phonetics.token_table import NamedColumn, TokenTable, join_speaker_table
from speechtools.workflows.progress import logger

MAX_RANGE_POINT_COUNT = 1001
NUMBER = r"\d+(?:\.\d+)?"


class _Track(NamedTuple):
    """An output track: the archive column `source`, optionally converted to another scale."""

    name: str
    source: str
    convert: Callable[[Floats], Floats] | None = None


def open_column_groups(*sources: PathOrStdio) -> list[Archive]:
    """One archive for each set of columns. Files with the same columns, such as shards, are read as one."""
    if len(sources) < 2 or "-" in sources:
        return [open_archive(source) for source in sources or ["-"]]
    groups: dict[tuple[str, ...], list[PathOrStdio]] = {}
    for source in sources:
        with open_archive(source) as archive:
            groups.setdefault(tuple(archive.columns), []).append(source)
    return [open_archive(*group) for group in groups.values()]


def measure_archives(
    archives: Sequence[Archive],
    selection: TokenSelection,
    settings: MeasureSettings,
    *,
    at: str = "50",
    columns: str | None = None,
    utt2spk: PathOrStdio | None = None,
    speaker_table: PathOrStdio | None = None,
    corrections: Sequence[PathOrStdio] = (),
) -> TokenTable:
    """The columns of `archives` at the points `at` of each token. Tracks in `corrections` take precedence."""
    output_points = [*parse_points(at), *(f"dct{order}" for order in range(settings.dct))]
    names = _select_columns(archives, columns)
    frequencies = [
        column.name
        for archive in archives
        for column in archive.header.columns
        if column.name in names and is_in_hertz(column) and re.fullmatch(r"[FB]\d|f0", column.name)
    ]
    tracks = [*(_Track(name, name) for name in names), *_plan_conversions(frequencies, settings)]
    has_formants = {"F1", "F2"} <= set(names)
    has_statistics = any(isinstance(point, str) for point in output_points)
    needs_median = not has_formants or settings.semitones == "speaker"
    points = list(dict.fromkeys([*output_points, 50.0, *["median"] * needs_median, *["n"] * has_statistics]))

    tokens = find_tokens(archives, selection)
    values = _measure_tracks(archives, corrections, tokens, tracks, points)
    is_normalized = settings.lobanov or settings.nearey or settings.semitones == "speaker"
    tokens = assign_speakers(tokens, utt2spk, required=is_normalized)
    is_empty = np.all([np.isnan(values[name][:, : len(output_points)]).all(axis=1) for name in names], axis=0)
    if is_empty.any():
        example = tokens[is_empty.argmax()].key
        logger.info(
            f"{is_empty.sum()} of {len(tokens)} tokens, such as {example!r}, have no measurable frame and are NA."
        )
    if settings.semitones == "speaker":
        medians = values["st_f0"][:, points.index("median")]
        values["st_f0"] = speaker_statistics.center_on_speaker_median(values["st_f0"], medians, points, tokens)
    if settings.lobanov or settings.nearey:
        values |= _normalize_formants(values, tokens, points, output_points, settings, selection.only is None)

    annotations: list[NamedColumn] = []
    if has_statistics:
        annotations += [(f"{name}_n", values[name][:, points.index("n")].astype(int)) for name in names]
    outlier_names, outlier_point = (["F1", "F2"], 50.0) if has_formants else (names, "median")
    features = {name: values[name][:, points.index(outlier_point)] for name in outlier_names}
    annotations += [
        ("stress", [split_stress(token.label)[1] for token in tokens]),
        ("overlap", np.array([token.overlap for token in tokens])),
        ("outlier", speaker_statistics.score_outliers(features, frequencies, tokens).round(2)),
    ]
    annotations += zip(selection.join_tiers, zip(*(token.joined_labels for token in tokens), strict=True), strict=True)
    if speaker_table is not None:
        annotations += join_speaker_table(speaker_table, tokens)
    output_values = np.stack([track[:, : len(output_points)] for track in values.values()], axis=1)
    return TokenTable(tokens, list(values), output_points, output_values, annotations)


def parse_points(at: str) -> list[MeasurementPoint]:
    """The distinct points of a comma-separated list of percentages, ranges START:STOP:STEP and statistics."""
    points: list[MeasurementPoint] = []
    for item in (item.strip().lower().removesuffix("%") for item in at.split(",")):
        numbers = list(map(float, item.split(":"))) if re.fullmatch(f"{NUMBER}(:{NUMBER}:{NUMBER})?", item) else []
        if item in STATISTICS:
            points.append(item)
        elif not numbers or max(numbers) > 100:
            raise SettingError(
                f"--at has {item!r}. Give percentages from 0 to 100, ranges START:STOP:STEP or "
                f"{', '.join(STATISTICS)}, as in 20,50,80 or 0:100:10."
            )
        elif len(numbers) == 1:
            points += numbers
        else:
            start, stop, step = numbers
            if not 0 < stop - start < step * MAX_RANGE_POINT_COUNT:
                raise SettingError(f"--at {item} needs START < STOP and at most {MAX_RANGE_POINT_COUNT} points.")
            points += [round(start + index * step, 6) for index in range(int((stop - start) / step + 1e-6) + 1)]
    percentages = [point for point in points if not isinstance(point, str)]
    if any(0 < percentage < 1 for percentage in percentages) and max(percentages) <= 1:
        raise SettingError(f"--at {at} looks like fractions. Give percentages, as in 20,50,80.")
    return list(dict.fromkeys(points))


def _select_columns(archives: Sequence[Archive], patterns: str | None) -> list[str]:
    names, source = [name for archive in archives for name in archive.columns], ", ".join(a.name for a in archives)
    selected = [names[index] for index in match_columns(names, "*" if patterns is None else patterns, source)]
    if duplicates := [name for name in find_duplicates(names) if name in selected]:
        raise InputError(
            f"The columns {format_truncated_list(duplicates)} are in several of {source}. Measure those one at a time."
        )
    return selected


def _plan_conversions(frequencies: list[str], settings: MeasureSettings) -> list[_Track]:
    formants = list(filter(FORMANT_NAME.fullmatch, frequencies))
    if settings.bark and not formants:
        raise InputError("--bark needs formants in Hz, and none is measured. Give an archive from track-formants.")
    if settings.semitones and "f0" not in frequencies:
        raise InputError("--semitones needs the column f0 in Hz, which is not measured. Give an archive from get-f0.")
    tracks = [_Track(f"bark_{name}", name, hertz_to_bark) for name in formants if settings.bark]
    if settings.semitones:
        tracks.append(_Track("st_f0", "f0", lambda f0: hertz_to_semitones(f0, settings.get_semitone_reference_hz())))
    return tracks


def _measure_tracks(
    archives: Sequence[Archive],
    corrections: Sequence[PathOrStdio],
    tokens: list[Token],
    tracks: list[_Track],
    points: list[MeasurementPoint],
) -> dict[str, Floats]:
    """Track name -> [tokens, points]."""
    values = {track.name: np.full((len(tokens), len(points)), np.nan) for track in tracks}

    def store_values(archive: Archive, selected_tokens: list[Token], rows: slice | list[int]) -> None:
        if present := [track for track in tracks if track.source in archive.columns]:
            columns = [(archive.columns.index(track.source), track.convert) for track in present]
            measured = measure_archive(archive, selected_tokens, columns, points)
            for index, track in enumerate(present):
                values[track.name][rows] = measured[:, index]

    for archive in archives:
        store_values(archive, tokens, slice(None))
    for source in corrections:
        with open_archive(source) as archive:
            rows = _find_corrected_tokens(archive, tokens, tracks)
            store_values(archive, [tokens[row] for row in rows], rows)
    # Points and medians are converted from Hz, where jumps are detected. Other statistics are of converted frames.
    direct_points = [index for index, point in enumerate(points) if not isinstance(point, str) or point == "median"]
    for name, source_name, convert in tracks:
        if convert:
            values[name][:, direct_points] = convert(values[source_name][:, direct_points])
    return values


def _find_corrected_tokens(archive: Archive, tokens: list[Token], tracks: list[_Track]) -> list[int]:
    """The indices of the tokens that `archive` has, as utterances or within whole recordings."""
    rows = [row for row, token in enumerate(tokens) if token.key in archive or token.recording in archive]
    if not any(track.source in archive.columns for track in tracks):
        raise InputError(
            f"--corrections {archive.name} has none of the measured columns. Track it with the same command."
        )
    used_keys = {name for row in rows for name in (tokens[row].key, tokens[row].recording)}
    if unused := format_truncated_list(key for key in archive if key not in used_keys):
        if not rows:
            raise InputError(f"--corrections {archive.name} has {unused}, which match no token. Track them again.")
        logger.warning(f"--corrections {archive.name} has {unused}, which match no selected token and are ignored.")
    return rows


def _normalize_formants(
    values: dict[str, Floats],
    tokens: list[Token],
    points: list[MeasurementPoint],
    output_points: list[MeasurementPoint],
    settings: MeasureSettings,
    vowels_only: bool,
) -> dict[str, Floats]:
    """The tracks z_F1... (Lobanov) and nearey_F1... that `settings` asks for."""
    formants = {name: track for name, track in values.items() if FORMANT_NAME.fullmatch(name)}
    if not formants or (settings.nearey and not {"F1", "F2"} <= set(formants)):
        raise InputError(
            f"--{'nearey' if settings.nearey else 'lobanov'} needs formants, but the columns are "
            f"{format_truncated_list(values)}. Measure F1 and F2."
        )
    central = [point for point in output_points if not isinstance(point, str) or point in ("mean", "median")]
    reference_points = [points.index(point) for point in (central if central and 50 not in central else [50.0])]
    speakers = speaker_statistics.find_reference_tokens(tokens, vowels_only=vowels_only)
    return {
        f"{prefix}_{name}": track
        for method, prefix in (("lobanov", "z"), ("nearey", "nearey"))
        if getattr(settings, method)
        for name, track in speaker_statistics.normalize_formants(
            method, formants, points, reference_points, speakers
        ).items()
    }
