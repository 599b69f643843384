"""Selection of the channel that each utterance is read from. Channels are never mixed.

A channel number counts from 1, as in --channel. A channel index counts from 0, as in a segments table.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from speechtools.arrays import Floats
from speechtools.errors import InputError, format_truncated_list
from speechtools.frontend.waveform.channels import analyze_channels
from speechtools.io.audio.decoder import AudioDecoder
from speechtools.io.tables.kaldi_lists import Segment

type ChannelOption = int | Mapping[str, int] | None
"""The value of --channel: a channel number, or one for each speaker of a TextGrid's tiers."""


def format_channel_option(channel: ChannelOption) -> int | str | None:
    return ",".join(f"{name}={number}" for name, number in channel.items()) if isinstance(channel, Mapping) else channel


def select_channel(audio: AudioDecoder, number: int | None) -> int:
    """The index of channel `number` or, with None, of the only channel with speech."""
    return assign_channels(audio, [Segment(audio.name, audio.name)], number, {})[0]


def assign_channels(
    audio: AudioDecoder, segments: Sequence[Segment], channel: ChannelOption, tier_speakers: Mapping[str, str]
) -> list[int]:
    """The channel index of each segment: its own, or else the one that `channel` gives, or else one that is detected.

    `tier_speakers` maps the key of a TextGrid interval to the speaker that its tier names.
    """
    if audio.channels == 1 and not channel and not any(segment.channel for segment in segments):
        return [0] * len(segments)
    speakers = [tier_speakers.get(segment.key, "") for segment in segments]
    spans: dict[str, list[tuple[float, float]]] = {}
    for segment, speaker in zip(segments, speakers, strict=True):
        if segment.channel is None:
            spans.setdefault(speaker, []).append((segment.start, segment.end))
    by_speaker = _assign_speaker_channels(audio, spans, channel) if spans else {}
    indices = [
        by_speaker[speaker] if segment.channel is None else segment.channel
        for segment, speaker in zip(segments, speakers, strict=True)
    ]
    if (highest := max(indices)) >= audio.channels:
        raise InputError(
            f"{audio.name} has no channel {highest + 1} (from 1): it has {audio.channels}. Choose another."
        )
    return indices


def read_mono_blocks(audio: AudioDecoder, channel_index: int) -> Iterator[Floats]:
    """Each channel is copied out of its block, so that the other channels can be freed."""
    return (np.ascontiguousarray(block[:, channel_index]) for block in audio.read_blocks())


def _assign_speaker_channels(
    audio: AudioDecoder, spans: Mapping[str, list[tuple[float, float]]], channel: ChannelOption
) -> Mapping[str, int]:
    """`spans` holds each speaker's (start, end) times. The speaker is "" where no tier names one."""
    if isinstance(channel, Mapping):
        if missing := [speaker for speaker in spans if speaker not in channel]:
            raise InputError(f"--channel has no number for {format_truncated_list(missing)} in {audio.name}. Add it.")
        return {speaker: channel[speaker] - 1 for speaker in spans}
    if audio.channels == 1 or (channel and len(spans) == 1):
        return dict.fromkeys(spans, (channel or 1) - 1)
    analysis = analyze_channels(audio.read_blocks(), audio.rate)
    if len(analysis.speech_channels) == 1:
        return dict.fromkeys(spans, channel - 1 if channel else analysis.speech_channels[0])
    if "" in spans:
        raise InputError(
            f"{audio.name} has different sound on its channels. Choose one, as with --channel 1 or --channel 2."
        )
    detected = {speaker: analysis.find_dominant_channel(times) for speaker, times in spans.items()}
    if channel or None in detected.values():
        example = format_channel_option({speaker: i % audio.channels + 1 for i, speaker in enumerate(spans)})
        raise InputError(
            f"{audio.name} has different sound on its channels, and tiers for the speakers "
            f"{format_truncated_list(spans)}. Give each a channel, as with --channel {example!r}."
        )
    return {speaker: index for speaker, index in detected.items() if index is not None}
