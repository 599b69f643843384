"""Frame selection is recorded, is checked by models, and is recovered from the history of 1.0.0's files."""

from dataclasses import replace
from functools import partial
from itertools import count

import h5py
import numpy as np
import pytest

from speechtools import InputError, open_archive
from speechtools.cli.main import program
from speechtools.features import Column, Header, find_compatible_columns
from speechtools.io.hdf5.migration import restore_selection
from speechtools.selection import FrameFilter, Selection, warn_if_detectors_differ

SPEECH_THEN_CMN, CMN_THEN_SPEECH = (
    "select --speech | normalize --columns c*",
    "normalize --columns c* | select --speech",
)


@pytest.fixture
def run_pipeline(corpus, tmp_path):
    """Runs commands separated by `|` in this process, and returns the path of the last output."""
    paths = (tmp_path / f"{index}.out" for index in count())

    def run_commands(pipeline, source=corpus / "mfcc.h5"):
        for command in filter(None, pipeline.split(" | ")):
            name, *options = command.split()
            program.main([name, str(source), *options, "-o", str(source := next(paths))], standalone_mode=False)
        return source

    return run_commands


@pytest.mark.parametrize(
    ("training", "test", "message"),
    [
        ("select --speech", "", "selected by `select --speech`, but those of .* were not"),
        ("", "select --where c1>0", "were selected by `select --where 'c1>0'`"),
        ("add-deltas --drop-edges", "add-deltas", "`add-deltas --drop-edges`"),
        (SPEECH_THEN_CMN, CMN_THEN_SPEECH, "normalize on all frames, but in .* after `select --speech`"),
        ("add-deltas | select --speech", "select --speech | add-deltas", "Run add-deltas on all frames"),
    ],
)
def test_models_reject_other_frame_selection(run_pipeline, corpus, training, test, message):
    training_path, test_path = run_pipeline(training), run_pipeline(test)
    ubm = run_pipeline("train-gmm --components 2", training_path)
    speakers = run_pipeline(f"enroll --ubm {ubm}", training_path)
    run_pipeline(f"verify --speakers {speakers}", training_path)
    for command in f"verify --speakers {speakers}", f"enroll --ubm {ubm}", f"accumulate-gmm --model {ubm}":
        with pytest.raises(InputError, match=message):
            run_pipeline(command, test_path)


def test_classifier_rejects_other_frame_selection(run_pipeline, tmp_path, corpus):
    (labels := tmp_path / "labels").write_text(
        "".join(f"{key} {key[:3]}\n" for key in open_archive(corpus / "mfcc.h5"))
    )
    model = run_pipeline(f"select --speech | train-hmm --labels {labels} --states 1")
    with pytest.raises(InputError, match="select --speech"):
        run_pipeline(f"classify --model {model}")


def test_gmm_of_voiced_frames_predicts_every_frame(run_pipeline, corpus):
    voiced = f"paste {corpus}/f0.h5 | select --where f0>0 --drop voicing | add-deltas --columns c1"
    model = run_pipeline(f"{voiced} | train-gmm --components 2")
    predicted = open_archive(run_pipeline(f"add-deltas --columns c1 | predict-formants --model {model} --predict f0"))
    assert predicted.get_lengths() == open_archive(corpus / "mfcc.h5").get_lengths()
    assert np.isfinite(predicted["s01/01"]).all()


def test_paste_inherits_filters_and_merge_marks_partial_ones(run_pipeline, corpus):
    voiced = run_pipeline("select --where f0>0", corpus / "f0.h5")
    assert open_archive(run_pipeline(f"paste {voiced}")).header.selection == Selection(
        (FrameFilter.from_condition(" f0 > 0"),)
    )
    merged = open_archive(run_pipeline("select --speech --match s01/*"), run_pipeline("select --match s02/*"))
    assert merged.header.selection.filter_commands == ["select --speech (on some utterances)"]


def test_file_names_in_history_do_not_affect_selection(run_pipeline, tmp_path):
    (keys := tmp_path / "a--speech").write_text("s01/01\n")
    assert open_archive(run_pipeline(f"select --keys {keys}")).header.selection == Selection(is_subset=True)


@pytest.mark.parametrize("pipeline", [SPEECH_THEN_CMN, CMN_THEN_SPEECH, "select --match s0* | add-deltas --drop-edges"])
def test_history_of_release_1_0_0_gives_the_same_header(run_pipeline, pipeline):
    pipeline = pipeline.replace("--speech", "--where c1>0")
    expected = open_archive(path := run_pipeline(pipeline)).header
    old_signatures = [
        tuple((command, {k: v for k, v in settings.items() if k != "frames"}) for command, settings in column.signature)
        for column in expected.columns
    ]
    columns = tuple(replace(c, signature=s) for c, s in zip(expected.columns, old_signatures, strict=True))
    assert restore_selection(replace(expected, columns=columns, selection=Selection())) == expected
    with h5py.File(path, "r+") as file:
        del file.attrs["selection"]
    assert open_archive(path).header == expected


def test_old_speakers_file_takes_selection_of_enrollment_not_of_ubm():
    history = (
        "extract-mfcc",
        "select --where 'c1 > 0'",
        "train-gmm",
        "extract-mfcc --channel 2",
        "select --speech",
        "enroll",
    )
    expected = Selection((FrameFilter("select --speech", "energy"),), channel=2)
    assert restore_selection(Header((), history=history)).selection == expected


def test_old_pasted_history_accepts_either_order():
    history = "extract-mfcc", "select --speech", "get-f0", "normalize", "paste"
    make_column = partial(Column("f0").append_signature_step, "normalize")
    old_columns = restore_selection(Header((make_column({}),), history=history)).columns
    for settings in {}, {"frames": ["select --speech"]}:
        assert find_compatible_columns([make_column(settings)], "new", old_columns, "old") == [0]


def test_other_detector_gives_warning(caplog):
    energy, network = (Selection((FrameFilter.from_detector(name),)) for name in ("energy", "network"))
    warn_if_detectors_differ(energy, "test.h5", energy, "speakers.h5")
    assert not caplog.text
    warn_if_detectors_differ(network, "test.h5", energy, "speakers.h5")
    assert "by the network detector, but in speakers.h5 by the energy detector" in caplog.text
