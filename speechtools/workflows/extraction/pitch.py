"""F0 extraction over a corpus."""

from functools import partial

from speechtools.features import BlockStream, Column, Grid, Header
from speechtools.frontend.pitch.tracker import track_pitch
from speechtools.settings.extraction import PitchSettings
from speechtools.workflows.corpus.sources import Corpus
from speechtools.workflows.extraction.runner import BatchAnalyzer, extract_feature_blocks


def get_f0(corpus: Corpus, settings: PitchSettings, *, jobs: int | None = None) -> BlockStream:
    signature = settings.to_dict(without=["step"])
    columns = tuple(
        column.append_signature_step("get-f0", signature) for column in (Column("f0", "Hz"), Column("voicing"))
    )
    header = Header(columns, Grid(settings.step)).append_history("get-f0", settings.get_changes() | corpus.options)
    analyzer = BatchAnalyzer.from_analyzer(partial(track_pitch, settings=settings))
    return extract_feature_blocks(corpus, header, lambda *_: analyzer, jobs)
