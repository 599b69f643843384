"""enroll: a model of each speaker."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from speechtools.arrays import Floats
from speechtools.errors import InputError, SettingError, format_truncated_list
from speechtools.features import Shard, Utterance
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.io.hdf5.archive_reader import Archive
from speechtools.io.hdf5.model_file import ModelFile, read_model
from speechtools.io.hdf5.speakers_file import Enrollment, Provenance
from speechtools.io.tables.kaldi_lists import map_keys_to_speakers
from speechtools.settings.verification import EnrollSettings, VerifySettings
from speechtools.shards import select_shard
from speechtools.workflows.parallel import parallel_map
from speechtools.workflows.progress import track_progress
from speechtools.workflows.scores.durations import compute_speech_durations, is_embedding_archive
from speechtools.workflows.verification.backends import BackendInputReader, load_backend, make_cosine_model
from speechtools.workflows.verification.overlap import compute_source_hashes

BUNDLED_UBM = Path(__file__).parents[2] / "bundled" / "ubm-8k.h5"
BUNDLED_FEATURES = (
    "extract-mfcc --preset speaker --rate 8000 | add-deltas | select --speech --drop '*logE*' | normalize"
)


def enroll_speakers(
    archive: Archive,
    backend_model: ModelFile | None,
    settings: EnrollSettings,
    *,
    utt2spk: PathOrStdio | None = None,
    shard: Shard | None = None,
    jobs: int | None = None,
) -> Enrollment:
    """`backend_model` is a GMM, a codebook or the output of `train_backend`. A shard is a subset of the speakers.

    With None, embeddings get the cosine back end, and frames get the bundled GMM.
    """
    model = backend_model or (make_cosine_model if is_embedding_archive(archive) else _load_bundled_ubm)(archive)
    model = replace(model, kind="plda") if model.kind == "backend" else model
    reader, keys = BackendInputReader(archive, model), _group_keys_by_speaker(archive, settings, utt2spk)
    backend, durations = load_backend(model, settings, VerifySettings()), compute_speech_durations(archive)
    row_counts = {name: archive.count_rows(keys[name]) for name in sorted(keys)}
    silent_speakers = [
        name for name, count in row_counts.items() if not count or not any(map(durations.get, keys[name]))
    ]
    if not settings.skip_empty or len(silent_speakers) == len(keys):
        _require_speech(silent_speakers, archive)
    for name in silent_speakers:
        del row_counts[name]
    names, output_shard = list(row_counts), archive.header.shard
    if shard:
        archive.require_unsharded()
        selected, output_shard = select_shard(names, list(row_counts.values()), shard)
        names = names[selected]

    def read_speakers() -> Iterator[list[Utterance]]:
        for name in names:
            utterances = list(map(reader.read_utterance, keys[name]))
            _require_speech([] if any(len(utterance.frames) for utterance in utterances) else [name], archive)
            yield utterances
        reader.missing_values.check_fraction()

    def enroll_speaker(utterances: list[Utterance]) -> tuple[Floats, Provenance]:
        duration = sum(durations[utterance.key] for utterance in utterances)
        rows = np.concatenate([utterance.frames for utterance in utterances])
        return backend.enroll(rows), Provenance(duration, compute_source_hashes(utterances))

    options = settings.get_changes() | {"utt2spk": utt2spk and Path(utt2spk).name}
    header = replace(
        model.header,
        history=model.header.history + archive.header.append_history("enroll", options).history,
        shard=output_shard,
        skipped=dict(archive.header.skipped) | {key: "no speech" for name in silent_speakers for key in keys[name]},
        selection=archive.header.selection,
    )
    models = track_progress(parallel_map(enroll_speaker, read_speakers(), jobs), len(names), "speakers")
    return Enrollment(replace(model, header=header), names, backend.model_shape, models, settings.per_utterance)


def _load_bundled_ubm(archive: Archive) -> ModelFile:
    ubm = replace(read_model(BUNDLED_UBM, "gmm"), name="the bundled UBM")
    if not set(ubm.header.names) <= set(archive.columns):
        raise InputError(
            f"{archive.name} lacks the features of the bundled UBM. Give --ubm, or make them with: {BUNDLED_FEATURES}."
        )
    return ubm


def _group_keys_by_speaker(
    archive: Archive, settings: EnrollSettings, utt2spk: PathOrStdio | None
) -> dict[str, list[str]]:
    if settings.per_utterance:
        if utt2spk is not None:
            raise SettingError("--utt2spk has no effect with --per-utterance. Give one of them.")
        return {key: [key] for key in archive}
    archive.require_whole_speakers()
    if not len(archive):
        raise InputError(f"{archive.name} has no utterances to enroll. Check the command that made it.")
    keys = defaultdict(list)
    for key, speaker in map_keys_to_speakers(archive, utt2spk, archive.header.tier_speakers).items():
        keys[speaker].append(key)
    return keys


def _require_speech(silent_speakers: list[str], archive: Archive) -> None:
    if silent_speakers:
        raise InputError(
            f"{archive.name} has no speech of {format_truncated_list(silent_speakers)}. Give speech of each, "
            "or omit them with --skip-empty."
        )
