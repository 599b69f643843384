"""plot --tokens: a contact sheet of the tokens in a table from `measure`, by descending outlier score."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from itertools import batched
from typing import Any

import numpy as np

from speechtools.arrays import Floats
from speechtools.errors import InputError, SettingError, suggest_closest
from speechtools.frontend.transforms.token_statistics import group_indices
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.io.hdf5.archive_reader import Archive
from speechtools.io.tables.cells import UntypedTable
from speechtools.io.tables.kaldi_lists import Segment
from speechtools.io.tables.parser import read_untyped_table
from speechtools.plots import token_sheet
from speechtools.plots.figure import create_figure, get_image_format, save_pdf_pages
from speechtools.plots.token_sheet import TokenPanel, draw_token_sheet
from speechtools.plots.tracks import Spectrogram
from speechtools.settings.extraction import FormantSettings, PitchSettings
from speechtools.settings.phonetics import PlotSettings
from speechtools.workflows.corpus.channels import ChannelOption, assign_channels
from speechtools.workflows.corpus.sources import Corpus
from speechtools.workflows.corpus.textgrids import Token
from speechtools.workflows.corpus.waveforms import Waveform, map_waveforms
from speechtools.workflows.phonetics import plot_table
from speechtools.workflows.phonetics.token_frames import FORMANT_NAME, iterate_token_utterances
from speechtools.workflows.phonetics.track_plots import (
    create_spectrogram,
    extract_lines,
    find_recording,
    index_recordings,
)
from speechtools.workflows.progress import logger

ROW_COUNT, COLUMN_COUNT = 5, 4
CONTEXT_SECONDS = 0.05
MAX_TOKEN_SECONDS = 30
SPECTRUM_COUNT = 160
MAX_TITLE_CHARACTERS = 30
WIDEBAND_DEFAULTS: dict[str, Any] = {"dynamic_range": 45.0}  # levels are relative to each token's peak
# F0 is drawn on a narrowband spectrogram, where it should follow the first harmonic.
NARROWBAND_DEFAULTS: dict[str, Any] = WIDEBAND_DEFAULTS | {"window": 0.045, "max_freq": 800.0}

type Lines = tuple[Floats, Floats]
"""Frame times, and values [times, tracks]."""


def plot_tokens(
    source: PathOrStdio,
    target: PathOrStdio,
    settings: PlotSettings,
    *,
    audio: PathOrStdio,
    archives: Sequence[Archive] = (),
    key: str | None = None,
    only: str | None = None,
    columns: str | None = None,
    ceiling: Sequence[float] = (),
    channel: ChannelOption = None,
    title: str = "",
) -> None:
    """Draw the tracks in `archives`, or else track the audio with default settings.

    With `ceiling`, each token is drawn again for each of these formant ceilings in Hz.
    """
    is_pdf = get_image_format(target) == "pdf"
    table = read_untyped_table(source)
    tokens, track_names = _read_table_tokens(table), _select_tracks(table, columns)
    is_f0 = track_names == ["f0"]
    if is_f0 and ceiling:
        raise SettingError("--ceiling tracks formants again, but the sheet shows f0. Measure F1 and F2.")
    settings = replace(settings, **((NARROWBAND_DEFAULTS if is_f0 else WIDEBAND_DEFAULTS) | settings.get_changes()))
    scores = _parse_optional_column(table, "outlier")
    rows = _select_rows(table, tokens, key, only)
    rows.sort(key=lambda row: -np.nan_to_num(scores[row], nan=-1))
    page_size, panels_per_token = ROW_COUNT * COLUMN_COUNT, 1 + len(ceiling)
    if len(rows) > (limit := min(settings.max_tokens, math.inf if is_pdf else max(1, page_size // panels_per_token))):
        remedy = "Raise --max-tokens" if limit == settings.max_tokens else "Write a .pdf"
        logger.info(f"Drawing the {limit} highest outlier scores of {len(rows)} tokens. {remedy} for more.")
        rows = rows[: int(limit)]

    selected = [tokens[row] for row in rows]
    corpus = _build_corpus(audio, tokens, {token.key for token in selected}, channel)
    spectrograms = _compute_spectrograms(corpus, settings)
    default_lines = (
        _read_lines(archives, selected, track_names) if archives else _track_lines(corpus, track_names, None)
    )
    retracked_lines = {ceiling_hz: _track_lines(corpus, track_names, ceiling_hz) for ceiling_hz in ceiling}
    fractions, values = _read_measured_points(table, track_names)
    panels = []
    for row, token in zip(rows, selected, strict=True):
        points = np.column_stack([token.start + fractions * (token.end - token.start), values[row]])
        span = token.start, token.end, spectrograms[token.key]
        panels.append(TokenPanel(_format_title(token, scores[row]), *span, *default_lines[token.key], points))
        panels += [
            TokenPanel(f"{token.label}  ceiling {ceiling_hz:g} Hz\n", *span, *lines[token.key], points[:0])
            for ceiling_hz, lines in retracked_lines.items()
        ]
    heading = title or f"{', '.join(track_names)} in Hz. Dots: tracks. Circles: values in the table."
    _save_sheet(panels, target, settings, heading, is_pdf)


def _save_sheet(
    panels: list[TokenPanel], target: PathOrStdio, settings: PlotSettings, heading: str, is_pdf: bool
) -> None:
    shape = min(ROW_COUNT, math.ceil(len(panels) / COLUMN_COUNT)), min(COLUMN_COUNT, len(panels))
    scale = 2 if len(panels) <= 2 else 1
    width = settings.width or scale * token_sheet.PANEL_WIDTH_INCHES * shape[1]
    height = settings.height or scale * token_sheet.PANEL_HEIGHT_INCHES * shape[0] + token_sheet.HEADER_HEIGHT_INCHES
    pages = [
        partial(draw_token_sheet, panels=page, shape=shape, title=heading)
        for page in batched(panels, shape[0] * shape[1], strict=False)
    ]
    if is_pdf:
        save_pdf_pages(target, width, height, pages)
    else:
        with create_figure(target, width, height) as figure:
            pages[0](figure)


def _read_table_tokens(table: UntypedTable) -> list[Token]:
    keys, recordings = (plot_table.read_text_column(table, name) for name in ("key", "file"))
    spans = table.parse_numbers(*map(table.get_column_index, ("start", "end"))).tolist()
    labels, speakers, words = (
        plot_table.read_text_column(table, name) if name in table.names else [""] * len(keys)
        for name in ("label", "speaker", "word")
    )
    overlaps = _parse_optional_column(table, "overlap").tolist()
    return [
        Token(
            keys[row], recordings[row], start, end, labels[row], speakers[row], word=words[row], overlap=overlaps[row]
        )
        for row, (start, end) in enumerate(spans)
    ]


def _parse_optional_column(table: UntypedTable, name: str) -> Floats:
    if name not in table.names:
        return np.full(len(table.lines), np.nan)
    return table.parse_numbers(table.get_column_index(name))[:, 0]


def _select_tracks(table: UntypedTable, columns: str | None) -> list[str]:
    """The table's formants, or else f0. `columns` has patterns that select among these."""
    measured = dict.fromkeys(name.rpartition("_")[0] for name in table.names)
    names = [name for name in measured if FORMANT_NAME.fullmatch(name) or name == "f0"]
    names = names or ["f0"]
    if columns is not None:
        names = [name for name in names if any(fnmatchcase(name, pattern.strip()) for pattern in columns.split(","))]
    if not names:
        raise SettingError(f"--columns {columns!r} matches no formant or f0 of {table.name}. Give 'F[1-3]' or f0.")
    return [name for name in names if name != "f0"] or names


def _select_rows(table: UntypedTable, tokens: Sequence[Token], key: str | None, only: str | None) -> list[int]:
    rows = [row for row in plot_table.select_rows(table, only) if 0 <= tokens[row].start <= tokens[row].end]
    if key is not None:
        keys, matches = [tokens[row].key for row in rows], set()
        for pattern in [key] if key in keys else map(str.strip, key.split(",")):
            if not (matching := {name for name in keys if name == pattern or fnmatchcase(name, pattern)}):
                raise InputError(f"{table.name} has no key {pattern!r}.{suggest_closest(pattern, keys)}")
            matches |= matching
        rows = [row for row in rows if tokens[row].key in matches]
    if not rows:
        raise InputError(f"No selected row of {table.name} has a valid start and end. Give a table from measure.")
    return rows


def _compute_context_span(token: Token) -> tuple[float, float]:
    return max(0, token.start - CONTEXT_SECONDS), token.end + CONTEXT_SECONDS


def _build_corpus(audio: PathOrStdio, tokens: Sequence[Token], keys: set[str], channel: ChannelOption) -> Corpus:
    """The tokens `keys` with their context. All `tokens` of a recording serve to detect each speaker's channel."""
    rows_by_recording = group_indices(token.recording for token in tokens)
    available, recordings = index_recordings(audio, rows_by_recording), []
    for name, rows in sorted(rows_by_recording.items()):
        own_tokens = [tokens[row] for row in rows if tokens[row].start >= 0]
        if not any(token.key in keys for token in own_tokens):
            continue
        recording = find_recording(available, name, audio)
        segments = [Segment(token.key, name, *_compute_context_span(token)) for token in own_tokens]
        speakers = {token.key: token.speaker for token in own_tokens}
        is_multi_speaker = len(set(speakers.values())) > 1 or isinstance(channel, Mapping)
        with recording.open() as decoder:
            channels = assign_channels(decoder, segments, channel, speakers if is_multi_speaker else {})
        cuts = {s.key: s._replace(channel=index) for s, index in zip(segments, channels, strict=True) if s.key in keys}
        if too_long := [cut.key for cut in cuts.values() if cut.end - cut.start > MAX_TOKEN_SECONDS]:
            raise InputError(
                f"The token {too_long[0]!r} exceeds {MAX_TOKEN_SECONDS} s. Draw it with plot --audio --key."
            )
        recordings.append(recording._replace(name=name, cuts=tuple(cuts[key] for key in sorted(cuts))))
    return Corpus(recordings, recordings)


def _compute_spectrograms(corpus: Corpus, settings: PlotSettings) -> dict[str, Spectrogram]:
    def analyze_waveform(waveform: Waveform) -> Spectrogram:
        _, _, samples, rate, first_sample = waveform
        times = (first_sample + np.linspace(0, max(1, len(samples)), SPECTRUM_COUNT)) / rate
        spectrogram = create_spectrogram(
            np.pad(samples, (0, 2), "edge" if len(samples) else "constant"), rate, first_sample, times, settings
        )
        return spectrogram._replace(darkness=spectrogram.darkness.astype(np.float32))

    return {key: results[0] for key, _, results in map_waveforms(corpus, analyze_waveform, jobs=1, skipped={})}


def _track_lines(corpus: Corpus, track_names: list[str], ceiling_hz: float | None) -> dict[str, Lines]:
    from speechtools.workflows.extraction.formants import track_formants
    from speechtools.workflows.extraction.pitch import get_f0

    stream = (
        get_f0(corpus, PitchSettings())
        if track_names == ["f0"]
        else track_formants(corpus, FormantSettings(ceiling=ceiling_hz))
    )
    indices = [stream.header.names.index(name) for name in track_names if name in stream.header.names]
    return {u.key: extract_lines(u, stream.header.grid, indices, (0, math.inf)) for u in stream.utterances}


def _read_lines(archives: Sequence[Archive], tokens: Sequence[Token], track_names: list[str]) -> dict[str, Lines]:
    """Each token's tracks from the last of `archives` that has it, so that corrections override the corpus."""
    lines = {}
    for archive in archives:
        if indices := [archive.columns.index(name) for name in track_names if name in archive.columns]:
            present = [t for t in tokens if t.key not in lines or t.key in archive or t.recording in archive]
            for rows, utterance in iterate_token_utterances(archive, present):
                for token in (present[row] for row in rows):
                    lines[token.key] = extract_lines(
                        utterance, archive.header.grid, indices, _compute_context_span(token)
                    )
    if not lines:
        raise InputError(f"No ARCHIVE has the columns {', '.join(track_names)}. Omit the archives to track the audio.")
    return lines


def _read_measured_points(table: UntypedTable, track_names: list[str]) -> tuple[Floats, Floats]:
    """The position within a token (0 to 1) of each measured value, and the values [rows, points].

    A track that has only a mean or a median is marked at the midpoint.
    """
    tracks, points = plot_table.find_point_columns(table), []
    for track in track_names:
        averages = [table.names.index(name) for name in (f"{track}_median", f"{track}_mean") if name in table.names]
        points += list(tracks.get(track, {}).items()) or [(50.0, index) for index in averages[:1]]
    if not points:
        return np.empty(0), np.empty((len(table.lines), 0))
    percentages, indices = zip(*points, strict=True)
    return np.array(percentages) / 100, table.parse_numbers(*indices)


def _format_title(token: Token, outlier_score: float) -> str:
    """Two lines: the label, word and warning signs, then the key."""
    notes = [f"outlier {outlier_score:.1f}"] if np.isfinite(outlier_score) else []
    notes += [f"overlap {token.overlap:.0%}"] if token.overlap > 0 else []
    description = f"{token.label} {token.word}".strip()[: max(8, MAX_TITLE_CHARACTERS - len(" ".join(notes)))]
    key = token.key if len(token.key) <= MAX_TITLE_CHARACTERS else "…" + token.key[1 - MAX_TITLE_CHARACTERS :]
    return "  ".join([description, *notes]).strip() + f"\n{key}"
