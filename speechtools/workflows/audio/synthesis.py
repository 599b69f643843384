"""synthesize: a corpus with all the lists that the other commands take."""

from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import numpy as np

from speechtools.features import Column, Header, Stream, Utterance
from speechtools.frontend.waveform.synthesis import (
    SPEAKER_GROUPS,
    VOWEL_FORMANTS_HZ,
    SyntheticSpeech,
    sample_voice,
    synthesize_vowels,
)
from speechtools.io.audio.encoder import write_audio
from speechtools.io.filesystem.atomic_directory import create_atomic_directory
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.io.hdf5.archive_writer import write_archive
from speechtools.io.interchange.textgrid_writer import write_textgrid
from speechtools.io.tables.report import write_rows
from speechtools.settings.audio import SynthesisSettings
from speechtools.workflows.progress import track_progress

TRUTH_COLUMNS = "f0", "F1", "F2", "F3", "F4", "B1", "B2", "B3", "B4"


def synthesize_corpus(target: PathOrStdio, settings: SynthesisSettings) -> None:
    speakers = (f"s{number}" for number in _format_numbers(settings.speakers))
    groups = dict(zip(speakers, cycle(SPEAKER_GROUPS)))
    tokens: list[tuple[str, str, str, float, float]] = []

    def write_recordings(directory: Path) -> Iterator[Utterance]:
        """Yield each recording's ground-truth tracks."""
        recording_count = settings.speakers * settings.recordings
        for key, speech in track_progress(_generate_speech(groups, settings), recording_count, "recordings"):
            write_audio(directory, f"audio/{key}.wav", [speech.samples], settings.rate, "PCM_16")
            spans = [(round(start, 3), round(end, 3), label) for label, start, end in speech.vowels]
            write_textgrid(directory / f"audio/{key}.TextGrid", "phones", spans, len(speech.samples) / settings.rate)
            for number, (start, end, label) in zip(_format_numbers(len(spans)), spans, strict=True):
                tokens.append((f"{key}-{number}", key, label, start, end))
            frames = np.column_stack([speech.f0, speech.formants, speech.bandwidths])
            yield Utterance(key, key, frames, np.arange(len(frames)))

    header = Header(tuple(Column(name, "Hz").append_signature_step("synthesize", {}) for name in TRUTH_COLUMNS))
    header = header.append_history("synthesize", settings.get_changes())
    with create_atomic_directory(target, "synthesize") as directory:
        write_archive(Stream(header, write_recordings(directory)), directory / "truth.h5")
        speaker_ids = {recording: recording.partition("/")[0] for _, recording, *_ in tokens}
        write_rows(((key, recording, start, end) for key, recording, _, start, end in tokens), directory / "segments")
        write_rows(((key, label) for key, _, label, *_ in tokens), directory / "utt2label")
        write_rows(((key, speaker_ids[recording]) for key, recording, *_ in tokens), directory / "utt2spk")
        write_rows(((name, "m" if group == "man" else "f") for name, group in groups.items()), directory / "spk2gender")
        trials = (
            (name, key, "target" if name == speaker_id else "nontarget")
            for name in groups
            for key, speaker_id in speaker_ids.items()
        )
        write_rows(trials, directory / "trials")


def _generate_speech(groups: dict[str, str], settings: SynthesisSettings) -> Iterator[tuple[str, SyntheticSpeech]]:
    for index, (speaker, group) in enumerate(groups.items()):
        rng = np.random.default_rng([settings.seed, index])
        voice = sample_voice(rng, group)
        for number in _format_numbers(settings.recordings):
            vowels = np.resize(rng.permutation(list(VOWEL_FORMANTS_HZ)), settings.vowels).tolist()
            yield f"{speaker}/{number}", synthesize_vowels(voice, vowels, settings.rate, rng)


def _format_numbers(count: int) -> list[str]:
    """01, 02 and so on, zero-padded so that they sort."""
    return [str(number).zfill(max(2, len(str(count)))) for number in range(1, count + 1)]
