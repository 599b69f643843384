"""track-formants on a corpus."""

from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from speechtools.errors import InputError
from speechtools.features import BlockStream, Column, Grid, Header
from speechtools.frontend.formants import tracker as formants
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.io.tables.kaldi_lists import SPEAKER_FIELD, map_keys_to_speakers, read_values
from speechtools.io.tables.parser import Field
from speechtools.settings.extraction import FormantSettings
from speechtools.workflows.corpus.chunks import Analyzer
from speechtools.workflows.corpus.sources import Corpus
from speechtools.workflows.extraction.runner import BatchAnalyzer, extract_feature_blocks


def track_formants(
    corpus: Corpus,
    settings: FormantSettings,
    *,
    deviations: bool = False,
    ceiling_column: bool = True,
    ceilings: PathOrStdio | None = None,
    utt2spk: PathOrStdio | None = None,
    jobs: int | None = None,
) -> BlockStream:
    """`ceilings` is a table of each speaker's ceiling in Hz."""
    optional_columns = {"sd_": deviations, "ceiling": ceiling_column}
    column_indices = [
        i
        for i, name in enumerate(formants.COLUMNS)
        if all(is_enabled for prefix, is_enabled in optional_columns.items() if name.startswith(prefix))
    ]
    # The ceiling does not change what is measured, so it is recorded in the history and not in the signature.
    signature = settings.to_dict(without=["step", "ceiling"])
    columns = tuple(
        Column(formants.COLUMNS[i], "Hz").append_signature_step("track-formants", signature) for i in column_indices
    )
    options = settings.get_changes() | {"deviations": deviations or None, "ceilings": ceilings and Path(ceilings).name}
    header = Header(columns, Grid(settings.step)).append_history("track-formants", options | corpus.options)
    settings_by_key = _read_speaker_ceilings(corpus, settings, ceilings, utt2spk) if ceilings else {}

    @cache
    def build_analyzer(key_settings: FormantSettings) -> Analyzer:
        track = partial(formants.track_formants, settings=key_settings)
        return BatchAnalyzer.from_analyzer(lambda *arguments: track(*arguments).take(column_indices, axis=1))

    return extract_feature_blocks(
        corpus, header, lambda _, key: build_analyzer(settings_by_key.get(key, settings)), jobs
    )


def _read_speaker_ceilings(
    corpus: Corpus, settings: FormantSettings, ceilings: PathOrStdio, utt2spk: PathOrStdio | None
) -> dict[str, FormantSettings]:
    speakers = map_keys_to_speakers(
        [segment.key for recording in corpus.all_recordings for segment in recording.segments],
        utt2spk,
        corpus.tier_speakers,
    )
    ceilings_hz = read_values(
        ceilings, set(speakers.values()), SPEAKER_FIELD, Field("ceiling hz maxformant", number=True)
    )
    try:
        by_speaker = {speaker: replace(settings, ceiling=ceiling) for speaker, ceiling in ceilings_hz.items()}
    except InputError as error:
        raise InputError(f"In {ceilings}: {error}") from error
    return {key: by_speaker[speaker] for key, speaker in speakers.items()}
