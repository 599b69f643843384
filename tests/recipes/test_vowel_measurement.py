import csv
import shutil
from pathlib import Path

import numpy as np

from speechtools.io.hdf5.archive_reader import open_archive
from speechtools.settings.phonetics import MeasureSettings
from speechtools.workflows.corpus.labels import TokenSelection
from speechtools.workflows.phonetics.measurement import measure_archives

RECIPE = Path(__file__).parents[2] / "examples/vowel-measurement"


def test_from_recordings_to_table_and_chart(corpus, tmp_path, run):
    for speaker in "s01", "s02":
        shutil.copytree(corpus / "audio" / speaker, tmp_path / "my audio" / speaker)
    make = f"make -j2 -C '{RECIPE}' AUDIO='{tmp_path}/my audio' OUT={tmp_path}/out"
    run(make)
    rows = list(csv.DictReader((tmp_path / "out/vowels.csv").read_text().splitlines()))
    truth = measure_archives(
        [open_archive(corpus / "truth.h5")], TokenSelection(tmp_path / "my audio"), MeasureSettings(), columns="F2"
    )
    assert [row["key"] for row in rows] == [token.key for token in truth.tokens]
    assert np.median(np.abs(np.array([float(row["F2_50"]) for row in rows]) / truth.values[:, 0, 0] - 1)) < 0.03
    assert "z_F1_80" in rows[0] and (tmp_path / "out/vowels.pdf").read_bytes().startswith(b"%PDF")

    assert "speechtools " not in run(make).stdout
    (tmp_path / "my audio/s01/01.TextGrid").touch()
    for command in f"{make} table", f"{make} table AT=mean":
        steps = run(command).stdout
        assert "speechtools measure" in steps and "track-formants" not in steps
