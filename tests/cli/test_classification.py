import csv
import json

import numpy as np
import pytest
import soundfile

from speechtools.frontend.waveform.synthesis import sample_voice, synthesize_vowels
from speechtools.io.hdf5.archive_reader import open_archive
from speechtools.io.tables.parser import Field, read_table
from speechtools.io.tables.report import write_rows

EXTRACT_TOKENS = "speechtools extract-mfcc audio --segments segments --rate 8000 -o tokens.h5\n"


def test_fratio_hmm_pipeline_with_reports_and_shards(demo, run):
    ranking = run(EXTRACT_TOKENS + "speechtools fratio-select tokens.h5 --labels utt2label --top 8 -o best.h5").stdout
    assert [line.split("\t")[1] for line in ranking.splitlines()[1:9]] == open_archive(demo / "best.h5").columns
    run("""
        speechtools fratio-select tokens.h5 --like best.h5 | cmp - best.h5
        speechtools train-hmm best.h5 --labels utt2label -o hmm.h5
        speechtools classify tokens.h5 --model hmm.h5 --labels utt2label --json --scores scores -o predicted > report
        for i in 1 2; do speechtools classify best.h5 --model hmm.h5 --shard $i/2 --scores -; done | cmp - scores
    """)
    report = json.loads((demo / "report").read_text())
    predicted, expected = (set((demo / name).read_text().splitlines()) for name in ("predicted", "utt2label"))
    assert report["accuracy"] == pytest.approx(100 * len(predicted & expected) / len(expected))
    assert report["accuracy"] > 70
    assert sum(sum(row.values()) for row in report["confusions"].values()) == len(expected)
    assert len((demo / "scores").read_text().splitlines()) == len(expected) * len(report["confusions"])

    error = run("speechtools classify mfcc.h5 --model hmm.h5", 1).stderr
    assert "--rate 8000" in error and error.count("\n") == 1
    assert "normalize" in run("speechtools classify best.h5 --model hmm.h5 --utt2spk utt2spk", 2).stderr
    assert "--top is 15" in run("speechtools fratio-select tokens.h5 --labels utt2label --top 15", 2).stderr


def test_textgrids_give_the_ranking_of_the_tables(demo, run):
    tables = run(EXTRACT_TOKENS + "speechtools fratio-select tokens.h5 --labels utt2label").stdout
    grids = run(
        "speechtools extract-mfcc audio --segments audio --rate 8000 | speechtools fratio-select --labels audio"
    )
    assert grids.stdout == tables


def test_isolated_words_that_differ_only_in_order_or_length(tmp_path, run):
    words, random, lines = ["iy-aa", "aa-iy", "iy-aa-uw", "uw-aa-iy", "aa-uw-iy"], np.random.default_rng(0), []
    for speaker in range(14):
        voice, directory = sample_voice(random, "man"), tmp_path / ("train" if speaker < 9 else "test")
        directory.mkdir(exist_ok=True)
        for word in words:
            soundfile.write(
                directory / f"{speaker}{word}.wav",
                synthesize_vowels(voice, word.split("-"), 8000, random).samples,
                8000,
            )
            lines.append(f"{speaker}{word} {word}\n")
    (tmp_path / "words").write_text("".join(lines))
    report = run("""
        speechtools extract-mfcc train | speechtools train-hmm --labels words --states 8 -o hmm.h5
        speechtools extract-mfcc test | speechtools classify --model hmm.h5 --labels words --json
    """)
    assert json.loads(report.stdout)["accuracy"] >= 92


def test_classify_writes_escaped_csv_that_reads_back(demo, run):
    """The labels are given as `measure` writes them, beside columns with synonymous names."""
    rows = [line.split("\t") for line in (demo / "utt2label").read_text().splitlines()]
    labels = {key: "=1+1" if label == rows[0][1] else label for key, label in rows}
    write_rows([["key", "speaker", "label"], *([key, key[:3], x] for key, x in labels.items())], demo / "labels.csv")
    run("""
        speechtools extract-mfcc audio --segments segments -o tokens.h5
        speechtools train-lda tokens.h5 --labels labels.csv -o lda.h5
        speechtools classify tokens.h5 --model lda.h5 --labels labels.csv -o out.csv --report r.csv --scores s.csv
    """)
    predicted, report, scores = (
        list(csv.reader((demo / name).read_text().splitlines())) for name in ("out.csv", "r.csv", "s.csv")
    )
    assert {label for _, label in predicted} == {label.replace("=", "'=") for label in labels.values()}
    assert "'=1+1" in [row[0] for row in report] and min(float(score) for *_, score in scores) < 0
    assert "=1+1" in read_table(demo / "out.csv", [Field("key"), Field("label")]).text["label"].values
