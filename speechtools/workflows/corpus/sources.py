"""Resolution of the AUDIO arguments into the recordings and utterances of a corpus."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple

from speechtools.errors import InputError, SettingError, format_truncated_list
from speechtools.features import Shard
from speechtools.io.audio.decoder import AudioDecoder
from speechtools.io.filesystem.atomic_directory import MANIFEST_NAME
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.io.filesystem.readers import capture_command_output, get_display_name, open_input
from speechtools.io.filesystem.search import find_files
from speechtools.io.tables.kaldi_lists import Segment, read_scp, read_segments
from speechtools.keys import AUDIO_SUFFIXES, find_duplicates, normalize_key, resolve_key
from speechtools.shards import select_shard
from speechtools.workflows.corpus.channels import ChannelOption, format_channel_option
from speechtools.workflows.corpus.labels import TokenSelection, is_textgrid, read_tokens


class Recording(NamedTuple):
    """`source` is a path, unless `is_command`. A pipe can be read only once, so its contents are kept in `spool`."""

    name: str
    source: str
    cuts: tuple[Segment, ...] = ()
    spool: IO[bytes] | None = None
    is_command: bool = False

    @property
    def segments(self) -> tuple[Segment, ...]:
        """The recording's utterances: its cuts, or else the whole recording."""
        return self.cuts or (Segment(self.name, self.name),)

    def open(self) -> AudioDecoder:
        return AudioDecoder(self.open_file(), get_display_name(self.source))

    def open_file(self) -> IO[bytes]:
        if self.spool:
            return os.fdopen(os.dup(self.spool.fileno()), "rb")
        return capture_command_output(self.source[:-1]) if self.is_command else open_input(self.source, buffering=0)

    def get_size(self) -> int:
        """The file size in bytes, as an estimate of the duration that needs no decoding; 0 if it is unknown."""
        with suppress(OSError):
            return os.stat(self.source).st_size  # noqa: PTH116 (faster than a Path)
        return 0


@dataclass(frozen=True)
class Corpus:
    """`recordings` are those of this shard, and `all_recordings` those of every shard. Both are sorted by name."""

    recordings: Sequence[Recording]
    all_recordings: Sequence[Recording]
    channel: ChannelOption = None
    skip_bad: bool = False
    shard: Shard | None = None
    options: dict[str, object] = field(default_factory=dict)  # what an archive's history records
    allow_pipes: bool = False
    tier_speakers: Mapping[str, str] = field(default_factory=dict)  # segment key -> the speaker of its TextGrid tier
    argument_paths: Sequence[PathOrStdio] = ()

    def iterate_input_paths(self) -> Iterator[PathOrStdio]:
        """Every path that reading the corpus may open. Any word of a shell command may be one."""
        yield from self.argument_paths
        for recording in self.all_recordings:
            yield from re.findall(r"[^\s'\"<|=;]+", recording.source) if recording.is_command else [recording.source]


def find_corpus(
    *audio: PathOrStdio,
    segments: PathOrStdio | None = None,
    tier: str | None = None,
    only: str | None = None,
    channel: ChannelOption = None,
    allow_pipes: bool = False,
    skip_bad: bool = False,
    shard: Shard | None = None,
) -> Corpus:
    """Find the corpus in any mix of files, directories, `.scp` lists, Kaldi data directories and `-`.

    `segments` is a table, a TextGrid or a directory of TextGrids. `tier` and `only` select a TextGrid's intervals.
    """
    recordings = [r for source in audio for r in _find_recordings(os.fspath(source), use_segments=segments is None)]
    if not recordings:
        raise _make_no_audio_error(format_truncated_list(audio))
    if duplicates := find_duplicates(recording.name for recording in recordings):
        sources = format_truncated_list(r.source for r in recordings if r.name == duplicates[0])
        raise InputError(
            f"The keys {format_truncated_list(duplicates)} are repeated, as by {sources}. Rename them, or list them in "
            "an .scp."
        )
    if not allow_pipes and (commands := [recording.name for recording in recordings if recording.is_command]):
        raise InputError(
            f"The audio of {format_truncated_list(commands)} is a shell command. To run it, give --allow-pipes."
        )
    tier_speakers: dict[str, str] = {}
    if segments is not None and is_textgrid(segments):
        intervals, tier_speakers = _read_textgrid_segments(segments, recordings, tier, only)
        recordings = _attach_segments(recordings, intervals, get_display_name(segments))
    elif tier is not None or only is not None:
        raise SettingError("--tier and --only select from TextGrids. Give one, or a directory of them, as --segments.")
    elif segments is not None:
        recordings = _attach_segments(recordings, read_segments(segments), get_display_name(segments))
    if isinstance(channel, Mapping) and not set(channel) & set(tier_speakers.values()):
        raise SettingError(
            f"--channel names the speakers {format_truncated_list(channel)}, but no tier of --segments belongs to "
            f"them. Give a TextGrid with tiers such as '{next(iter(channel))} - phones'."
        )
    recordings.sort(key=lambda recording: recording.name)
    shard_range = slice(None)
    if shard:
        shard_range, shard = select_shard([r.name for r in recordings], [r.get_size() for r in recordings], shard)
    segments_name = segments and Path(segments).name
    return Corpus(
        recordings[shard_range],
        recordings,
        channel,
        skip_bad,
        shard,
        {"segments": segments_name, "tier": tier, "only": only, "channel": format_channel_option(channel)},
        allow_pipes,
        tier_speakers,
        audio if segments is None else (*audio, segments),
    )


def _find_recordings(source: str, *, use_segments: bool) -> list[Recording]:
    path = Path(source)
    if source == "-" or path.is_fifo():
        return [Recording("stdin" if source == "-" else normalize_key(path.stem), source, spool=open_input(source))]
    if (path / "wav.scp").is_file():
        recordings, segments = _read_recording_list(path / "wav.scp"), path / "segments"
        if use_segments and segments.is_file():
            return _attach_segments(recordings, read_segments(segments), str(segments))
        return recordings
    if path.is_dir():
        recordings = [Recording(key, file) for key, file in find_files(source, AUDIO_SUFFIXES)]
        if not recordings and not (path / MANIFEST_NAME).exists():  # with a manifest it is an empty shard
            raise _make_no_audio_error(source)
        return recordings
    if path.suffix.lower() == ".scp":
        return _read_recording_list(path)
    return [Recording(normalize_key(path.stem), source)]


def _make_no_audio_error(name: str) -> InputError:
    return InputError(f"{name} holds no audio files (.wav, .flac, .sph, .mp3 and so on). Check the directory.")


def _read_recording_list(scp: Path) -> list[Recording]:
    """A relative path is resolved against the working directory, as in Kaldi, or else against the list's."""

    def resolve_source(source: str) -> str:
        if source.startswith("/") or source.endswith("|") or Path(source).exists():
            return source
        return str(scp.parent / source) if (scp.parent / source).exists() else source

    if not (entries := read_scp(scp)):
        raise InputError(f"{scp} lists no recordings. Give lines of `key path`.")
    return [Recording(key, resolve_source(source), is_command=source.endswith("|")) for key, source in entries.items()]


def _read_textgrid_segments(
    source: PathOrStdio, recordings: list[Recording], tier: str | None, only: str | None
) -> tuple[list[Segment], dict[str, str]]:
    """The intervals, and the speaker of each one whose tier names a speaker."""
    tokens = read_tokens(TokenSelection(source, tier, only), [recording.name for recording in recordings])
    if all(token.start == token.end for token in tokens):
        raise InputError(f"That tier of {source} holds points, which have no length. Give --tier an interval tier.")
    segments = [Segment(token.key, token.recording, token.start, token.end) for token in tokens]
    return segments, {token.key: token.speaker for token in tokens if token.speaker}


def _attach_segments(recordings: list[Recording], segments: list[Segment], name: str) -> list[Recording]:
    """The recordings that have segments, each with its own as `cuts`."""
    by_name = {recording.name: recording for recording in recordings}
    cuts: dict[str, list[Segment]] = {}
    for segment in sorted(segments, key=lambda segment: segment.key):
        cuts.setdefault(resolve_key(segment.recording, by_name), []).append(segment)
    if not cuts:
        raise InputError(f"{name} has no segments. Give lines of `key recording start end`.")
    if missing := [recording for recording in cuts if recording not in by_name]:
        raise InputError(
            f"{name} names the recordings {format_truncated_list(missing)}, but the audio has "
            f"{format_truncated_list(by_name)}. Add them."
        )
    return [by_name[recording]._replace(cuts=tuple(own_cuts)) for recording, own_cuts in cuts.items()]
