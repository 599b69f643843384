"""detect-speech on a corpus: the probability per frame, and the intervals as a segments table or as TextGrids."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from speechtools.arrays import Floats
from speechtools.features import Column, Grid, Header, Stream, Utterance
from speechtools.frontend.vad.detector import compute_speech_probability
from speechtools.frontend.vad.intervals import find_speech_intervals
from speechtools.io.filesystem.atomic_directory import create_atomic_directory, prepare_member_path
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.io.hdf5.archive_writer import write_archive
from speechtools.io.interchange.textgrid import Interval
from speechtools.io.interchange.textgrid_writer import write_textgrid
from speechtools.io.tables.report import write_rows
from speechtools.settings.extraction import SpeechSettings
from speechtools.workflows.corpus.sources import Corpus
from speechtools.workflows.extraction.runner import BatchAnalyzer, extract_feature_blocks

SPEECH_LABEL = "speech"


def detect_speech(
    corpus: Corpus,
    settings: SpeechSettings,
    output: PathOrStdio | None,
    *,
    intervals: PathOrStdio | None = None,
    textgrids: PathOrStdio | None = None,
    jobs: int | None = None,
) -> None:
    """Write any of: the archive `output`, the segments table `intervals` and the directory `textgrids`."""
    grid = Grid(settings.step)
    header = Header((Column(SPEECH_LABEL).append_signature_step("detect-speech", {}),), grid)
    header = header.append_history("detect-speech", settings.get_changes() | corpus.options)
    analyzer = BatchAnalyzer.from_analyzer(_compute_speech_column)
    stream = extract_feature_blocks(corpus, header, lambda *_: analyzer, jobs)
    spans_by_recording: dict[str, dict[str, Floats]] = {}
    durations_s: dict[str, float] = {}

    def record_intervals() -> Iterator[Utterance]:
        for utterance in stream.utterances:
            if len(times := grid.compute_times(utterance.frame_index)):
                end_s = float(times[-1]) + grid.first
                is_speech = utterance.frames[:, 0] > settings.threshold
                spans = find_speech_intervals(is_speech, times, grid.step, settings.min_pause, settings.min_speech)
                spans_by_recording.setdefault(utterance.recording, {})[utterance.key] = spans.clip(0, end_s).round(4)
                durations_s[utterance.recording] = round(max(end_s, durations_s.get(utterance.recording, 0)), 4)
            yield utterance

    with ExitStack() as stack:
        directory = None
        if textgrids:
            inputs = corpus.iterate_input_paths()
            directory = stack.enter_context(
                create_atomic_directory(textgrids, "detect-speech", inputs=inputs, shard=corpus.shard)
            )
        if output is None:
            for _ in record_intervals():
                pass
        else:
            recorded_stream = Stream(stream.header, record_intervals(), stream.skipped)
            write_archive(recorded_stream if intervals or textgrids else stream, output)
        if intervals:
            write_rows(_format_segment_rows(spans_by_recording), intervals)
        if directory:
            for recording, spans_by_key in spans_by_recording.items():
                _write_speech_tier(
                    prepare_member_path(directory, f"{recording}.TextGrid"),
                    list(spans_by_key.values()),
                    durations_s[recording],
                )


def _compute_speech_column(samples: Floats, rate: int, times: Floats) -> Floats:
    return compute_speech_probability(samples, rate, times)[:, None]


def _format_segment_rows(spans_by_recording: dict[str, dict[str, Floats]]) -> Iterator[tuple[str, ...]]:
    """Key, recording, start and end. Keys are numbered within each utterance, and padded so that they sort."""
    for recording, spans_by_key in spans_by_recording.items():
        for key, spans in spans_by_key.items():
            width = max(3, len(str(len(spans))))
            for number, (start, end) in enumerate(spans, 1):
                yield f"{key}-{number:0{width}}", recording, f"{start:.4f}", f"{end:.4f}"


def _write_speech_tier(path: Path, utterance_spans: list[Floats], duration_s: float) -> None:
    """A tier cannot hold overlaps, so the intervals of overlapping utterances are merged."""
    merged: list[Interval] = []
    for start, end in sorted(np.concatenate(utterance_spans).tolist()):
        if merged and start <= merged[-1].end:
            start, end = merged[-1].start, max(end, merged.pop().end)
        merged.append(Interval(start, end, SPEECH_LABEL))
    write_textgrid(path, SPEECH_LABEL, merged, duration_s)
