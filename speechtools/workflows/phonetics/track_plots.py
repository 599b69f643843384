"""plot: the tracks of one recording over its spectrogram, or the contours of several utterances."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import numpy as np

from speechtools.arrays import Floats
from speechtools.errors import InputError, SettingError, format_truncated_list, suggest_closest
from speechtools.features import Column, Grid, Utterance, match_columns
from speechtools.frontend.transforms.token_measures import detect_jumps
from speechtools.frontend.waveform.spectrogram import compute_spectrogram
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.io.hdf5.archive_reader import Archive
from speechtools.io.interchange.textgrid import read_textgrid
from speechtools.keys import normalize_key, resolve_key
from speechtools.plots.figure import create_figure
from speechtools.plots.tracks import Panel, Spectrogram, Tiers, Track, compute_panel_heights, draw_tracks
from speechtools.settings.phonetics import PlotSettings
from speechtools.workflows.corpus import textgrids
from speechtools.workflows.corpus.channels import read_mono_blocks, select_channel
from speechtools.workflows.corpus.sources import Recording, find_corpus
from speechtools.workflows.phonetics.plot_table import format_axis_label
from speechtools.workflows.phonetics.token_frames import (
    F0_JUMP_THRESHOLD,
    FORMANT_NAME,
    is_in_hertz,
    read_merged_utterances,
)

MAX_DURATION_SECONDS, MAX_CONTOUR_COUNT, MAX_PANEL_COUNT = 120, 24, 16
SPECTRUM_COUNT = 1600
AUDIO_MARGIN_SECONDS = 0.2  # covers the longest spectrogram window
TOKEN_CONTEXT_SECONDS = 0.15

type Span = tuple[float, float]


class _TrackSource(NamedTuple):
    """The tracks that share a color and a legend entry."""

    name: str
    archive: Archive
    utterance: Utterance


def plot_tracks(
    archives: Sequence[Archive],
    target: PathOrStdio,
    settings: PlotSettings,
    *,
    audio: PathOrStdio | None = None,
    key: str | None = None,
    columns: str | None = None,
    names: str | None = None,
    segments: PathOrStdio | None = None,
    tier: str | None = None,
    channel: int | None = None,
    title: str = "",
) -> None:
    """`key` names an utterance, a recording or a token of `segments`. Several keys or patterns are overlaid."""
    archive_recordings = set(archives[0].get_recordings().values()) if archives else set()
    recordings = index_recordings(audio, archive_recordings) if audio is not None else {}
    known_recordings = archive_recordings or set(recordings)
    if (
        key
        and (token_recording := textgrids.parse_key_recording(key)) in known_recordings
        and key not in known_recordings
    ):
        is_utterance = bool(archives) and key in archives[0]
        if segments is not None or not is_utterance:
            start, end = _find_token_span(segments, key, token_recording)
            settings = replace(
                settings, start=start if settings.start is None else settings.start, end=settings.end or end
            )
            key = key if is_utterance else token_recording
    keys = _select_keys(archives, recordings, key)
    if len(keys) > 1 and (audio is not None or segments is not None or len(archives) > 1):
        raise SettingError(
            f"--key matches {format_truncated_list(keys)}. Choose one, or draw contours from one archive alone."
        )
    if len(keys) > 1:
        sources = [_TrackSource(name, archives[0], _shift_to_zero(_read_utterance(archives[0], name))) for name in keys]
    else:
        sources = [
            _TrackSource(Path(archive.name).stem, archive, _read_utterance(archive, keys[0])) for archive in archives
        ]
    recording = sources[0].utterance.recording if sources else keys[0]
    span, spectrogram = _compute_span(sources, settings), None
    if audio is not None:
        channel = channel or (archives[0].header.selection.channel if archives else None)
        spectrogram = _read_spectrogram(find_recording(recordings, recording, audio), channel, span, settings)
        span = spectrogram.times[0], spectrogram.times[-1]
    elif not np.isfinite(span[1]) or span[1] <= span[0]:
        raise InputError(f"{keys[0]!r} has no frames from {span[0]:g} s on. Choose another --key or --start.")
    panels = _build_panels(sources, columns, span, spectrogram)
    tiers = _read_tiers(segments, recording, tier) if segments is not None else []
    legend = _build_legend(sources, panels, names)
    height = settings.height or sum(compute_panel_heights(panels, tiers)) + 0.7 + 0.25 * -(-len(legend) // 4)
    with create_figure(target, settings.width or 7, height, title) as figure:
        draw_tracks(figure, panels, tiers, span, legend)


def index_recordings(audio: PathOrStdio, known_names: Collection[str]) -> dict[str, Recording]:
    """The recordings in `audio`, each under the one of `known_names` that is a suffix of its path, if there is one."""
    return {
        name
        if name in known_names
        else [*textgrids.match_path_suffix(recording.source, known_names), name][0]: recording
        for recording in find_corpus(audio).all_recordings
        for name in [recording.name]
    }


def find_recording(recordings: Mapping[str, Recording], name: str, audio: PathOrStdio) -> Recording:
    """The recording called `name` or, failing that, the only one whose name is a path suffix of it."""
    matches = [name] if name in recordings else [other for other in recordings if name.endswith(f"/{other}")]
    if len(matches := ["stdin"] if audio == "-" else matches) != 1:
        raise InputError(
            f"The tracks are of {name!r}, but {audio} has {format_truncated_list(recordings)}. Give their audio."
        )
    return recordings[matches[0]]


def create_spectrogram(
    samples: Floats, rate: int, first_sample: int, times: Floats, settings: PlotSettings
) -> Spectrogram:
    """The spectrogram at `times` of an excerpt that starts at the recording's sample `first_sample`."""
    max_frequency = min(settings.max_freq, rate / 2)
    frequencies, levels = compute_spectrogram(
        samples, rate, times - first_sample / rate, settings.window, max_frequency
    )
    return Spectrogram(times, frequencies, np.clip(1 + levels / settings.dynamic_range, 0, 1))


def extract_lines(
    utterance: Utterance, grid: Grid, column_indices: list[int], span: Span, jump_threshold: float = np.inf
) -> tuple[Floats, Floats]:
    """The times and values within `span`, with a row of NaN at each gap in the frames and at each jump."""
    times = grid.compute_times(utterance.frame_index)
    is_visible = (times >= span[0]) & (times <= span[1])
    times, values = times[is_visible], utterance.frames[is_visible][:, column_indices]
    is_gap = np.diff(utterance.frame_index[is_visible]) > 1
    gaps = np.flatnonzero(is_gap | detect_jumps(values[:-1], values[1:], jump_threshold).any(axis=1)) + 1
    return np.insert(times, gaps, times[gaps]), np.insert(values, gaps, np.nan, axis=0)


def _find_token_span(segments: PathOrStdio | None, key: str, recording: str) -> Span:
    """The times of the token `key` in its TextGrid, with context on both sides."""
    if segments is None:
        raise SettingError(f"--key {key} is a token of {recording!r}. Give its TextGrid with --segments.")
    path = _find_textgrid(segments, recording)
    for tier in read_textgrid(path):
        if interval := textgrids.map_keys_to_intervals(tier, recording).get(key):
            return max(0, interval.start - TOKEN_CONTEXT_SECONDS), interval.end + TOKEN_CONTEXT_SECONDS
    raise InputError(
        f"{path} has no token {key!r}. If its start boundary was moved, run measure again for its new key."
    )


def _select_keys(archives: Sequence[Archive], recordings: Collection[str], key: str | None) -> list[str]:
    source_name = archives[0].name if archives else "--audio"
    recording_names = list(archives[0].group_keys_by_recording() if archives else recordings)
    known_keys = list(archives[0] if archives else recordings)
    if key is None:
        audio_name = next(iter(recordings)) if len(recordings) == 1 else ""
        matches = [name for name in recording_names if name.endswith(f"/{audio_name}")] or recording_names
        if len(matches := [audio_name] if audio_name in recording_names else matches) != 1:
            raise SettingError(
                f"{source_name} has {format_truncated_list(matches) or 'no utterances'}. Choose one with --key."
            )
        return matches
    selected, names = [], {*known_keys, *recording_names}
    for pattern in [key] if key in known_keys else key.split(","):
        pattern = resolve_key(normalize_key(pattern), names)
        if not (matches := [pattern] if pattern in names else [k for k in known_keys if fnmatchcase(k, pattern)]):
            raise InputError(
                f"{source_name} has no key {pattern!r}; it has {format_truncated_list(known_keys)}."
                f"{suggest_closest(pattern, known_keys)}"
            )
        selected += matches
    if len(selected) > MAX_CONTOUR_COUNT:
        raise SettingError(
            f"--key matches {len(selected)} utterances, and the limit is {MAX_CONTOUR_COUNT}. For mean contours of any "
            "number, run measure --at 0:100:10 and plot --contours."
        )
    return list(dict.fromkeys(selected))


def _read_utterance(archive: Archive, key: str) -> Utterance:
    """The utterance `key`, or all utterances of the recording `key`."""
    if not (keys := [key] if key in archive else archive.group_keys_by_recording().get(key)):
        raise InputError(
            f"{archive.name} has no key {key!r}; it has {format_truncated_list(archive)}. Give archives of one corpus."
        )
    return read_merged_utterances(archive, keys)


def _shift_to_zero(utterance: Utterance) -> Utterance:
    return utterance._replace(frame_index=utterance.frame_index - utterance.frame_index[:1])


def _compute_span(sources: Sequence[_TrackSource], settings: PlotSettings) -> Span:
    """--start and --end, which default to the extent of the frames."""
    edges = [
        time
        for _, archive, utterance in sources
        if len(utterance.frames)
        for time in archive.header.grid.compute_times(utterance.frame_index[[0, -1]])
        + np.array([-1, 1]) * archive.header.grid.first
    ]
    start, end = (max(0, min(edges)), max(edges)) if edges else (0, np.inf)
    return start if settings.start is None else settings.start, settings.end or end


def _read_spectrogram(recording: Recording, channel: int | None, span: Span, settings: PlotSettings) -> Spectrogram:
    start, end = span[0], span[1] if span[1] > span[0] else np.inf
    with recording.open() as audio:
        rate, excerpts, sample_count = audio.rate, [], 0
        first_sample = max(0, int((start - AUDIO_MARGIN_SECONDS) * rate))
        stop_sample = int((min(end, start + MAX_DURATION_SECONDS) + AUDIO_MARGIN_SECONDS) * rate)
        for block in read_mono_blocks(audio, select_channel(audio, channel)):
            excerpts.append(block[max(0, first_sample - sample_count) : stop_sample - sample_count].copy())
            if (sample_count := sample_count + len(block)) >= stop_sample:
                break
    if (end := min(end, sample_count / rate)) <= start:
        raise InputError(f"{audio.name} ends at {end:g} s, which is not after {start:g} s. Give an earlier --start.")
    if end - start > MAX_DURATION_SECONDS:
        raise SettingError(
            f"{audio.name} is too long for one figure. Choose {MAX_DURATION_SECONDS} s or less with --start and --end."
        )
    times = np.linspace(start, end, SPECTRUM_COUNT)
    return create_spectrogram(np.concatenate(excerpts), rate, first_sample, times, settings)


def _build_panels(
    sources: Sequence[_TrackSource], patterns: str | None, span: Span, spectrogram: Spectrogram | None
) -> list[Panel]:
    """The formants share one panel, and each other column has its own."""
    columns = {column.name: column for source in sources for column in source.archive.header.columns}
    names = list(columns)
    source_name = " and ".join(dict.fromkeys(source.archive.name for source in sources)) or "--audio"
    if patterns is not None:
        selected = [names[index] for index in match_columns(names, patterns, source_name)]
    elif not (selected := [name for name in names if FORMANT_NAME.fullmatch(name) or name == "f0"]) and sources:
        raise InputError(
            f"{source_name} has no formants or f0, but {format_truncated_list(names, 20)}. Choose with --columns."
        )
    formants = [name for name in selected if FORMANT_NAME.fullmatch(name) and is_in_hertz(columns[name])]
    if len(others := [name for name in selected if name not in formants]) > MAX_PANEL_COUNT:
        raise SettingError(f"--columns matches {len(selected)} columns. Choose at most {MAX_PANEL_COUNT}.")

    def build_tracks(track_names: list[str]) -> list[Track]:
        jump_threshold = F0_JUMP_THRESHOLD if track_names == ["f0"] and is_in_hertz(columns["f0"]) else np.inf
        return [
            Track(source_index, *extract_lines(utterance, archive.header.grid, indices, span, jump_threshold))
            for source_index, (_, archive, utterance) in enumerate(sources)
            if (indices := [archive.columns.index(name) for name in track_names if name in archive.columns])
        ]

    panels = [Panel(_format_column_label(columns[name]), build_tracks([name])) for name in others]
    if formants or spectrogram:
        panels.insert(0, Panel("Frequency (Hz)", build_tracks(formants), spectrogram))
    return panels


def _format_column_label(column: Column) -> str:
    quantity = format_axis_label(column.name).partition(" (")[0].replace("f0", "F0")
    return f"{quantity} ({column.unit})" if column.unit else quantity


def _build_legend(sources: Sequence[_TrackSource], panels: Sequence[Panel], names: str | None) -> dict[int, str]:
    """Source index -> entry, for all of `names` or else for the sources that share a panel."""
    if names is None:
        indices = [track.source_index for panel in panels if len(panel.tracks) > 1 for track in panel.tracks]
        return {index: sources[index].name for index in indices}
    if len(entries := names.split(",")) > len(sources):
        raise SettingError(f"--names has {len(entries)} names for {len(sources)} sets of tracks. Give one for each.")
    return dict(enumerate(map(str.strip, entries)))


def _find_textgrid(segments: PathOrStdio, recording: str) -> str:
    if not (path := textgrids.match_textgrids(segments, [recording])[0].get(recording)):
        raise InputError(f"{segments} has no TextGrid for {recording!r}. Give the path of the TextGrid file.")
    return path


def _read_tiers(segments: PathOrStdio, recording: str, tier_name: str | None) -> Tiers:
    tiers = read_textgrid(path := _find_textgrid(segments, recording))
    selected = textgrids.select_tiers(tiers, tier_name, path) if tier_name else tiers
    return [(tier.name, tier.intervals) for tier in selected]
