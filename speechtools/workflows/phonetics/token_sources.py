"""The tokens that `measure` selects from an archive, and their speakers."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from speechtools.errors import InputError, SettingError, format_truncated_list
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.io.hdf5.archive_reader import Archive
from speechtools.io.tables.kaldi_lists import map_keys_to_speakers, read_segments
from speechtools.keys import get_tier_prefix, resolve_key
from speechtools.workflows.corpus.labels import TokenSelection, filter_tokens, is_textgrid, read_tokens
from speechtools.workflows.corpus.textgrids import Token, match_textgrids, read_tier_speakers
from speechtools.workflows.progress import logger


def find_tokens(archives: Sequence[Archive], selection: TokenSelection) -> list[Token]:
    """The tokens in TextGrids or in a table of segments. With neither, the utterances of the first archive."""
    archive = archives[0]
    header, segments = archive.header, selection.segments
    is_subset = bool(header.shard or header.skipped) or header.selection.may_lack_utterances
    if segments is not None and is_textgrid(segments):
        unfiltered = replace(selection, only=None, labels=None, min_duration=0)
        tokens = read_tokens(unfiltered, dict.fromkeys(archive.get_recordings().values()), is_subset=is_subset)
        for other in archives:
            _check_speaker_channels(other, tokens, segments)
        return filter_tokens(tokens, selection, segments)
    has_label_tiers = selection.labels and is_textgrid(selection.labels)
    if selection.word_tier or selection.join_tiers or (selection.tier and not has_label_tiers):
        raise SettingError("--tier, --word-tier and --join-tier need TextGrids. Give them with --segments.")
    tokens = _list_utterance_tokens(archive) if segments is None else _read_segment_tokens(segments, archive, is_subset)
    return filter_tokens(tokens, selection, segments or archive.name, label_tier=selection.tier)


def assign_speakers(tokens: Sequence[Token], utt2spk: PathOrStdio | None, *, required: bool) -> list[Token]:
    """Take speakers from `utt2spk` by key, else the tier, `utt2spk` by recording, the directory or the recording.

    If all recordings are nested in one directory, which may not be a speaker, `required` makes that an error.
    """
    if utt2spk is not None:
        with suppress(InputError):
            by_key = map_keys_to_speakers([token.key for token in tokens], utt2spk)
            return [token._replace(speaker=by_key[token.key]) for token in tokens]
    recordings = dict.fromkeys(token.recording for token in tokens if not token.speaker)
    speakers: dict[str, str] = {}
    with suppress(*[] if required or utt2spk is not None else [InputError]):
        speakers = map_keys_to_speakers([name for name in recordings if "/" in name or utt2spk is not None], utt2spk)
    return [token._replace(speaker=token.speaker or speakers.get(token.recording, token.recording)) for token in tokens]


def _check_speaker_channels(archive: Archive, tokens: Sequence[Token], source: PathOrStdio) -> None:
    """Refuse a speaker's tier if the TextGrid has other speakers, and --channel was applied without reading it."""
    channel, is_mixed = archive.header.selection.channel, archive.header.selection.has_mixed_channels
    if not (channel or is_mixed) or archive.header.tier_speakers:
        return
    extracted = f"only channel {channel}" if channel else "fixed channels"
    paths, _ = match_textgrids(source, dict.fromkeys(archive.get_recordings().values()))
    for recording in dict.fromkeys(token.recording for token in tokens if token.speaker and token.recording in paths):
        if len(names := read_tier_speakers(paths[recording])) > 1:
            example = ",".join(f"{name}={number}" for number, name in enumerate(names, 1))
            raise InputError(
                f"{archive.name} has {extracted} of {recording!r}, whose tiers have the speakers "
                f"{format_truncated_list(names)}. Extract with --segments and no --channel, or with --segments and "
                f"a channel for each speaker: --channel '{example}'."
            )


def _list_utterance_tokens(archive: Archive) -> list[Token]:
    tokens, grid, tier_speakers = [], archive.header.grid, archive.header.tier_speakers
    for key, recording, _, frame_index in archive.iterate_utterances():
        start = end = math.nan
        if len(frame_index):
            start = grid.first + grid.step * int(frame_index[0]) - grid.step / 2
            end = grid.first + grid.step * int(frame_index[-1]) + grid.step / 2
        tokens.append(Token(key, recording, start, end, speaker=tier_speakers.get(get_tier_prefix(key), "")))
    return tokens


def _read_segment_tokens(source: PathOrStdio, archive: Archive, is_subset: bool) -> list[Token]:
    recordings, segments = set(archive.get_recordings().values()), read_segments(source)
    if not segments:
        raise InputError(f"{source} has no segments. Give lines of `key recording start end`.")
    channels = {segment.channel for segment in segments if segment.key not in archive} - {None}
    extracted_channel = archive.header.selection.channel
    if len(channels) > 1 or (channels and extracted_channel and channels != {extracted_channel - 1}):
        raise InputError(
            f"{source} names channels that {archive.name} was not extracted from. "
            f"Extract the features with --segments {source} too."
        )
    tokens = [Token(s.key, resolve_key(s.recording, recordings), s.start, s.end) for s in segments]
    present = [token for token in tokens if token.recording in recordings]
    missing = format_truncated_list(dict.fromkeys(t.recording for t in tokens if t.recording not in recordings))
    if missing and not (is_subset and present):
        raise InputError(
            f"{source} names the recordings {missing}, but {archive.name} has "
            f"{format_truncated_list(sorted(recordings))}. Add them."
        )
    if missing:
        logger.warning(f"{archive.name} lacks the recordings {missing}, whose segments are ignored.")
    return sorted(present, key=lambda token: (token.recording, token.start, token.key))
