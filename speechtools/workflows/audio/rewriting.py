"""Writing a transformed copy of a corpus, as a directory that gives the same keys and times."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import NamedTuple

import numpy as np

from speechtools.arrays import Floats
from speechtools.errors import InputError
from speechtools.io.audio.decoder import AudioDecoder
from speechtools.io.audio.encoder import choose_wav_container, write_audio
from speechtools.io.filesystem.atomic_directory import create_atomic_directory
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.io.tables.report import write_rows
from speechtools.workflows.corpus.channels import assign_channels, read_mono_blocks
from speechtools.workflows.corpus.mapping import map_recordings
from speechtools.workflows.corpus.sources import Corpus, Recording
from speechtools.workflows.progress import logger

MAX_PEAK = 0.999
BLOCK_BYTES = 1 << 22


class Signal(NamedTuple):
    """One channel of a recording. Each call of `read_blocks` reads it from the start."""

    key: str
    rate: int
    read_blocks: Callable[[], Iterator[Floats]]


def rewrite_corpus(
    corpus: Corpus,
    target: PathOrStdio,
    transform: Callable[[Signal], Iterable[Floats]],
    *,
    command: str,
    other_inputs: Iterable[PathOrStdio] = (),
    jobs: int | None,
) -> None:
    """Write `transform` of each whole recording as 24-bit mono WAV, attenuated if it would clip."""

    def rewrite_recording(recording: Recording, audio: AudioDecoder) -> tuple[Recording, float]:
        """Also returns the gain that was applied."""
        with SpooledTemporaryFile(4 * BLOCK_BYTES, dir=str(directory)) as spool:
            read_blocks = partial(read_mono_blocks, audio, _select_channel(audio, recording, corpus))
            peak, sample_count = MAX_PEAK, 0
            for block in transform(Signal(recording.name, audio.rate, read_blocks)):
                peak, sample_count = max(peak, float(np.abs(block).max(initial=0))), sample_count + len(block)
                spool.write(block.astype(np.float32, copy=False).tobytes())
            spool.seek(0)
            gain, container = MAX_PEAK / peak, choose_wav_container(3 * sample_count)
            scaled = (gain * np.frombuffer(data, np.float32) for data in iter(partial(spool.read, BLOCK_BYTES), b""))
            write_audio(directory, f"{recording.name}.wav", scaled, audio.rate, "PCM_24", container)
        return recording, gain

    inputs = chain(corpus.iterate_input_paths(), other_inputs)
    skipped: dict[str, str] = {}
    with create_atomic_directory(target, command, inputs=inputs, shard=corpus.shard) as directory:
        results = list(map_recordings(corpus, rewrite_recording, jobs=jobs, skipped=skipped, fork=False))
        if skipped:
            reasons = ((r.name, skipped[key]) for r in corpus.recordings if (key := r.segments[0].key) in skipped)
            write_rows(reasons, directory / "skipped.tsv")
        _write_kaldi_lists([recording for recording, _ in results], directory, Path(target).resolve())
    if gains := [gain for _, gain in results if gain < 1]:
        logger.info(
            f"Attenuated {len(gains)} recordings by up to {-20 * math.log10(min(gains)):.1f} dB to avoid clipping."
        )


def _select_channel(audio: AudioDecoder, recording: Recording, corpus: Corpus) -> int:
    indices = set(assign_channels(audio, recording.segments, corpus.channel, corpus.tier_speakers))
    if len(indices) > 1:
        raise InputError(f"The segments of {recording.name} are on several channels. Give those of one at a time.")
    return indices.pop()


def _write_kaldi_lists(recordings: Sequence[Recording], directory: Path, final_directory: Path) -> None:
    """Make `directory` a Kaldi data directory if the names of its files would not give the keys."""
    has_cuts = any(recording.cuts for recording in recordings)
    if has_cuts or any(part[:1] in ("", ".") for recording in recordings for part in recording.name.split("/")):
        write_rows(((r.name, final_directory / f"{r.name}.wav") for r in recordings), directory / "wav.scp")
    if has_cuts:
        rows = (
            (s.key, r.name, repr(s.start), -1 if s.end == math.inf else repr(s.end))
            for r in recordings
            for s in r.segments
        )
        write_rows(rows, directory / "segments")
