import json
from pathlib import Path

import pytest

RECIPE = Path(__file__).parents[2] / "examples/speaker-verification"


@pytest.fixture
def make(corpus, run):
    """The command line for the synthetic corpus, enrolled on each speaker's first recording."""
    run(f"for s in {corpus}/audio/*/; do mkdir -p enroll/$(basename $s); cp $s/01.wav enroll/$(basename $s); done")
    return f"make -j2 -C {RECIPE} ENROLL=$PWD/enroll TEST={corpus}/audio TRIALS={corpus}/trials OUT=$PWD/out"


def test_all_has_a_rule_for_every_system_and_figure_and_no_rivals(corpus, make, run):
    plan = run(f"{make} -n BACKGROUND={corpus}/audio all").stdout
    assert [plan.count(words) for words in ("speechtools enroll", "--plot", "get-f0", "--rivals")] == [15, 8, 6, 0]


def test_formants_is_built_once_even_if_the_background_is_the_enrollment(corpus, make, run):
    make += " BACKGROUND=$PWD/enroll COMPONENTS=64 formants"
    run(f"{make} && {make} -q")
    report = json.loads(run(f"speechtools det out/formants.scores --trials {corpus}/trials --json").stdout)
    assert report["no_evidence"] == 8
    assert report["eer"] < 30


def test_embeddings_needs_no_background(corpus, make, run):
    run(f"{make} MODEL={corpus}/model.onnx embeddings")
    assert json.loads(run(f"speechtools det out/embeddings.scores --trials {corpus}/trials --json").stdout)["eer"] < 40


def test_best_is_accurate_with_a_quarter_of_the_gaussians(data, run):
    corpus = data / "librispeech"
    audio = " ".join(f"{part.upper()}={corpus}/{part}" for part in ("background", "enroll", "test", "trials"))
    run(f"make -C {RECIPE} {audio} OUT=$PWD COMPONENTS=256 best")
    assert json.loads(run(f"speechtools det best.scores --trials {corpus}/trials --json").stdout)["eer"] <= 4.7


def test_librispeech_script_separates_chapters_and_sexes(run, tmp_path):
    chapters = "train-clean-100/5/1", "test-clean/1/1", "test-clean/1/2", "test-clean/2/1", "test-clean/3/1"
    for chapter in chapters:
        (tmp_path / chapter).mkdir(parents=True)
        (tmp_path / chapter / f"{chapter[-3]}-{chapter[-1]}-0.flac").touch()
    (tmp_path / "SPEAKERS.TXT").write_text(";ID |SEX\n1    | F | a\n2    | F | b\n3    | M | c\n5    | M | d\n")
    run(f"{RECIPE}/librispeech.sh . data")
    assert (tmp_path / "data/trials").read_text() == "1 1/1-2-0 target\n2 1/1-2-0 nontarget\n"
    assert (tmp_path / "data/enroll/1/1-1-0.flac").exists()
    assert (tmp_path / "data/background/5/5-1-0.flac").exists()
