import json
import shutil
from contextlib import redirect_stdout
from io import BytesIO, TextIOWrapper
from pathlib import Path

import numpy as np
import pytest
from click import UsageError

from speechtools.cli import scores as commands
from speechtools.errors import InputError
from speechtools.io.hdf5.model_file import read_model

SPEAKERS = [f"s{i:02}" for i in range(20)]
KEYS = [f"{speaker}/{n}" for speaker in SPEAKERS for n in range(10)]
PAIRS = [(speaker, key) for speaker in SPEAKERS for key in KEYS]
LABELS = np.array([key.startswith(speaker) for speaker, key in PAIRS])
LABEL_WORDS = np.where(LABELS, "target", "nontarget")
V1_FIXTURES = Path(__file__).parents[1] / "fixtures/v1"


def invoke_command(command_line):
    """Run a command in this process, and return its standard output."""
    name, *arguments = command_line.split()
    with redirect_stdout(TextIOWrapper(BytesIO())) as output:
        getattr(commands, name.replace("-", "_")).main(arguments, standalone_mode=False)
    return output.buffer.getvalue().decode()


def write_table(path, *columns, pairs=PAIRS):
    rows = zip(pairs, *columns, strict=True)
    Path(path).parent.mkdir(exist_ok=True, parents=True)
    Path(path).write_text("".join(" ".join(map(str, (*pair, *cells))) + "\n" for pair, *cells in rows))


def write_mapping(path, mapping):
    Path(path).write_text("".join(f"{key} {value}\n" for key, value in mapping.items()))


def parse_scores(text):
    return np.array([float(line.split("\t")[2].replace("NA", "nan")) for line in text.splitlines()])


@pytest.fixture(autouse=True)
def llrs(tmp_path, monkeypatch):
    """Two independent systems' true log-likelihood ratios. Their files hold them scaled and shifted."""
    monkeypatch.chdir(tmp_path)
    true_llrs = np.random.default_rng(0).normal(np.where(LABELS, 2, -2), 2, (2, len(PAIRS)))
    write_table("trials", LABEL_WORDS)
    write_table("a.scores", 0.01 * true_llrs[0] + 5)
    write_table("b.scores", 100 * true_llrs[1])
    return true_llrs


def test_fusion_recovers_the_true_llrs_in_any_row_order(llrs):
    invoke_command("calibrate a.scores b.scores --trials trials -o c.h5")
    write_table("b.scores", 100 * llrs[1, ::-1], pairs=PAIRS[::-1])
    fused = parse_scores(invoke_command("calibrate a.scores b.scores --model c.h5 --no-bounds"))
    assert np.polyfit(llrs.sum(axis=0), fused, 1) == pytest.approx([1, 0], abs=0.25)


def test_swapped_fusion_inputs_are_detected_by_their_scores(llrs):
    invoke_command("calibrate a.scores b.scores --trials trials -o c.h5")
    for directory, order in ("ordered", "ab"), ("swapped", "ba"):
        for system, names in zip(order, ["ax", "by"], strict=True):
            for name in names:
                write_table(f"{directory}/{name}", [{"a": 5.02, "b": -150}[system]], pairs=PAIRS[:1])
    assert invoke_command("calibrate ordered/x ordered/y --model c.h5") == invoke_command(
        "calibrate ordered/a ordered/b --model c.h5"
    )
    for files in "swapped/x swapped/y", "swapped/a swapped/b":
        with pytest.raises(InputError, match="swapped, according to their score distributions"):
            invoke_command(f"calibrate {files} --model c.h5")


def test_fusion_inputs_with_similar_scores_must_be_named(llrs):
    for path in "dev/gmm/scores", "eval_gmm", "x":
        write_table(path, llrs[0])
    for path in "dev/plda/scores", "eval_plda", "y":
        write_table(path, llrs[1])
    invoke_command("calibrate dev/gmm/scores dev/plda/scores --trials trials -o c.h5")
    expected = invoke_command("calibrate eval_gmm eval_plda --model c.h5")
    assert invoke_command("calibrate y x --model c.h5 --system dev/plda/scores --system dev/gmm/scores") == expected
    for arguments, message in {
        "eval_plda eval_gmm": "swapped, according to their names",
        "y x": "cannot be identified",
        "x": "Give the same systems",
        "x y --system gmm --system plda": "Give the same systems",
    }.items():
        with pytest.raises(InputError, match=message):
            invoke_command(f"calibrate {arguments} --model c.h5")


def test_scores_outside_the_training_range_get_the_bound_and_a_warning(caplog):
    invoke_command("calibrate a.scores --trials trials -o c.h5")
    invoke_command("calibrate a.scores --model c.h5")
    assert "no support" not in caplog.text
    write_table("extreme", [-99, 99], pairs=PAIRS[:2])
    low, high = parse_scores(invoke_command("calibrate extreme --model c.h5"))
    assert -np.log(201) < low < -2 < 2 < high < np.log(3801)
    assert "no support" in caplog.text


def test_version_1_calibration_is_bounded_by_its_score_range():
    shutil.copy(V1_FIXTURES / "calibration.h5", "c.h5")
    model = read_model("c.h5")
    write_table("extreme", [-99, 99], pairs=PAIRS[:2])
    expected = model["weights"] * model["ranges"][0] + model["offset"]
    assert parse_scores(invoke_command("calibrate extreme --model c.h5")) == pytest.approx(expected)


def test_trial_far_shorter_than_the_training_trials_is_na(caplog):
    write_mapping("utt2dur", {key: 2 + int(key[-1]) for key in KEYS} | {"short": 0.5, "long": 60})
    invoke_command("calibrate a.scores --trials trials --test-durations utt2dur -o c.h5")
    write_table("case", [5.04, 5.04], pairs=[("s00", "short"), ("s00", "long")])
    short, long = parse_scores(invoke_command("calibrate case --model c.h5 --test-durations utt2dur"))
    assert np.isnan(short)
    assert long > 2
    assert "'s00 short' are NA" in caplog.text
    with pytest.raises(InputError, match="trained with --test-durations"):
        invoke_command("calibrate case --model c.h5")


def test_na_scores_stay_na_and_change_no_other_result(llrs):
    silent_pairs = [(speaker, "s00/silent") for speaker in SPEAKERS]
    write_table("without", llrs[0], LABEL_WORDS)
    write_table("with", [*llrs[0], *["NA"] * 20], [*LABEL_WORDS, *LABEL_WORDS[::200]], pairs=PAIRS + silent_pairs)
    for command in (
        "norm-scores {0} --z-cohort {0} --t-cohort {0}",
        "calibrate {0} --cross-validate",
        "calibrate {0} --model {0}.h5",
    ):
        outputs = []
        for name in "without", "with":
            invoke_command(f"calibrate {name} -o {name}.h5")
            outputs.append(parse_scores(invoke_command(command.format(name))))
        np.testing.assert_allclose(outputs[1], [*outputs[0], *[np.nan] * 20], atol=1e-6)
    expected, actual = (json.loads(invoke_command(f"det {name} --bootstrap 5 --json")) for name in ("without", "with"))
    assert actual == expected | {"no_evidence": 20}


def test_utt2spk_labels_the_trials():
    Path("speakers.csv").write_text("".join(f"{key}.wav;{key[:3]}\n" for key in KEYS))
    assert invoke_command("det a.scores --utt2spk speakers.csv") == invoke_command("det a.scores --trials trials")
    Path("pairs").write_text("s00/0 s00/0 9\ns00/0 s00/1 2\ns00/0 s01/0 1\n")
    assert invoke_command("det pairs --utt2spk speakers.csv").splitlines()[1].startswith("pairs\t1\t1\t0\t")


def test_per_utterance_models_get_their_speakers_and_conditions_from_utt2spk(llrs):
    def flatten_key(key):
        return key.replace("/", "_")

    pairs = [(f"enroll{i % 2}_{speaker}", flatten_key(key)) for i, (speaker, key) in enumerate(PAIRS)]
    write_table("flat", llrs[0], pairs=pairs)
    write_table("nested", llrs[0], LABEL_WORDS)
    write_mapping("utt2spk", {name: name[-3:] for name, _ in pairs} | {flatten_key(key): key[:3] for key in KEYS})
    write_mapping("spk2gender", {name: "mf"[i % 2] for i, name in enumerate(SPEAKERS)})
    options = "--by spk2gender --bootstrap 5 --json"
    assert invoke_command(f"det flat --utt2spk utt2spk {options}") == invoke_command(f"det nested {options}")
    write_table("flat", llrs[0], LABEL_WORDS, pairs=pairs)
    write_mapping("utt2spk", {flatten_key(key): key[:3] for key in KEYS})
    with pytest.raises(InputError, match="no condition for 'enroll0_s00'"):
        invoke_command(f"det flat --utt2spk utt2spk {options}")


def test_target_trials_give_flat_test_keys_their_speakers_condition(llrs):
    write_table("flat", llrs[0], LABEL_WORDS, pairs=[(speaker, key.replace("/", "_")) for speaker, key in PAIRS])
    write_mapping("spk2gender", {name: "mf"[i % 2] for i, name in enumerate(SPEAKERS)})
    conditions = json.loads(invoke_command("det flat --by spk2gender --json"))["conditions"]
    nontarget_counts = {name: subset["nontargets"] for name, subset in conditions.items()}
    assert nontarget_counts == {"f": 900, "f-m": 1000, "m": 900, "m-f": 1000}


def test_cross_validated_llrs_keep_their_labels_and_are_well_calibrated(run, llrs):
    write_table("labelled", llrs[0] / 7, LABEL_WORDS)
    report = json.loads(run("speechtools calibrate labelled --cross-validate | speechtools det --json").stdout)
    assert 0 < report["cllr"] - report["min_cllr"] < 0.05


def test_det_reports_intervals_conditions_and_plots():
    write_mapping("spk2gender", {name: "mf"[i % 2] if i else "M" for i, name in enumerate(SPEAKERS)})
    outputs = "--plot det.svg --tippett tippett.pdf --ece ece.svg --points points.tsv --json"
    report = json.loads(
        invoke_command(f"det a.scores b.scores --trials trials --by spk2gender --bootstrap 50 {outputs}")
    )["a"]
    assert 8 < report["eer_low"] < report["eer"] < report["eer_high"] < 24
    target_counts = {name: subset["targets"] for name, subset in report["conditions"].items()}
    assert target_counts == {"f": 100, "f-m": 0, "m": 100, "m-f": 0}
    assert "b (m): EER" in Path("det.svg").read_text()
    assert "LR = 1" in Path("ece.svg").read_text()
    assert Path("tippett.pdf").read_bytes().startswith(b"%PDF")
    assert Path("points.tsv").read_text().splitlines()[1].split("\t")[2:] == ["0", "100"]


@pytest.mark.parametrize("option", ["--plot", "--tippett", "--ece", "--points"])
def test_det_refuses_two_outputs_on_standard_output(option):
    with pytest.raises(UsageError, match="standard output"):
        invoke_command(f"det a.scores --trials trials {option} -")


@pytest.mark.parametrize(
    "arguments",
    ["plain", "label-then-score", "score-label", "two-label-columns.csv", "sides.out --trials sides.key"],
)
def test_det_reads_other_toolkits_score_layouts(data, monkeypatch, arguments):
    monkeypatch.chdir(data.parent / "cases/scores")
    assert json.loads(invoke_command(f"det {arguments} --json"))["eer"] == pytest.approx(8.667, abs=1e-3)


def test_anonymous_scores_are_evaluated_and_calibrated_but_never_aligned(llrs):
    for name, column in zip("xy", llrs, strict=True):
        write_table(name, column, LABEL_WORDS, pairs=[()] * len(PAIRS))
    assert (
        json.loads(invoke_command("det x y --json"))["y"]["eer"]
        == json.loads(invoke_command("det b.scores --trials trials --json"))["eer"]
    )
    invoke_command("calibrate x -o c.h5")
    assert invoke_command("calibrate x --model c.h5").splitlines()[0].split("\t")[1] == "target"
    for command in (
        "det x --trials trials",
        "det x --bootstrap 5",
        "calibrate x y -o d.h5",
        "norm-scores x --z-cohort y",
    ):
        with pytest.raises(InputError, match="only scores and labels"):
            invoke_command(command)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda lines: lines[5:], "no score for 's00 s00/0', 's00 s00/1', 's00 s00/2' and 2 more"),
        (lambda lines: lines * 2, "are repeated"),
        (lambda lines: [*lines, "x y nan"], "line 4001: the score is nan"),
        (lambda lines: [], "has no trials"),
    ],
)
def test_det_names_invalid_scores(edit, message):
    Path("edited").write_text("\n".join(edit(Path("a.scores").read_text().splitlines())))
    with pytest.raises(InputError, match=message):
        invoke_command("det edited --trials trials")


def test_s_norm_is_the_mean_of_z_and_t_norm_without_the_trial_itself(llrs):
    table = 100 * llrs[1].reshape(20, 200)
    cohorts = np.delete(table[3], 7), np.delete(table[:, 7], 3)
    normalized = parse_scores(invoke_command("norm-scores b.scores --z-cohort b.scores --t-cohort b.scores"))
    assert normalized[607] == pytest.approx(np.mean([(table[3, 7] - c.mean()) / c.std() for c in cohorts]))


def test_hnorm_removes_each_handsets_shift(llrs):
    write_mapping("handsets", {key: f"h{int(key[-1]) % 2}" for key in KEYS})
    write_table("shifted", llrs[1] * np.resize([1, 3], len(PAIRS)) + np.resize([0, 9], len(PAIRS)))
    expected, actual = (
        invoke_command(f"norm-scores {f} --z-cohort {f} --handsets handsets") for f in ("b.scores", "shifted")
    )
    np.testing.assert_allclose(parse_scores(actual), parse_scores(expected), atol=1e-5)
