import re
from itertools import combinations

import numpy as np
import pytest

from speechtools.errors import InputError
from speechtools.settings.phonetics import PlotSettings
from speechtools.workflows.phonetics.charts import plot_contours, plot_curves, plot_vowels

DEFAULTS = PlotSettings()


def test_chart_has_front_vowels_left_and_close_ones_up(tmp_path, figures):
    (tmp_path / "v.csv").write_text("label,F1_50,F2_50\n'@,500,1400\n'@,520,1600\ni,300,2300\ni,NA,2000\n")
    plot_vowels(tmp_path / "v.csv", tmp_path / "x.png", DEFAULTS)
    (axes,) = figures[0].axes
    assert axes.xaxis_inverted() and axes.yaxis_inverted()
    assert {text.get_text(): text.get_position() for text in axes.texts} == {"@": (1500, 510), "i": (2300, 300)}


@pytest.mark.filterwarnings("error")  # matplotlib warns of a missing glyph
def test_ipa_and_dollars_are_drawn_as_text_and_repeatably(tmp_path):
    (tmp_path / "v.tsv").write_text("vowel\tF1\tF2\n$a$\t500\t1400\nɝ̃\t300\t2300\n", "utf-8")
    for name in "a.svg", "b.svg":
        plot_vowels(tmp_path / "v.tsv", tmp_path / name, DEFAULTS)
    assert re.search(r'href="#DejaVuSans-[0-9a-f]+"', (tmp_path / "a.svg").read_text("utf-8"))
    assert "Oblique" not in (tmp_path / "a.svg").read_text("utf-8")
    assert (tmp_path / "a.svg").read_bytes() == (tmp_path / "b.svg").read_bytes()


@pytest.mark.parametrize(("first_cell", "expected"), [("20", [[0, 9], [20, 3]]), ("clean", [[0, 3], [2, 9]])])
def test_curves_against_numbers_or_text(tmp_path, figures, first_cell, expected):
    (tmp_path / "c.tsv").write_text(f"SNR (dB)\tproposed\t_baseline\n{first_cell}\t3\t4\n10\tNA\t6\n0\t9\t12\n")
    plot_curves(tmp_path / "c.tsv", tmp_path / "x.png", DEFAULTS)
    (axes,) = figures[0].axes
    assert axes.lines[0].get_xydata().tolist() == expected and axes.get_xlabel() == "SNR (dB)"
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["proposed", "_baseline"]


def test_contours_show_means_and_t_intervals(tmp_path, figures):
    rows = "a,100,200\na,110,NA\na,120,220\n" * 3 + "b,150,140\n"
    (tmp_path / "t.csv").write_text("tone,f0_0,f0_100\n" + rows)
    plot_contours(tmp_path / "t.csv", tmp_path / "x.png", DEFAULTS, group="tone")
    (axes,) = figures[0].axes
    assert [line.get_ydata().tolist() for line in axes.lines] == [[110, 210], [150, 140]]
    band = axes.collections[0].get_paths()[0].vertices
    assert band[band[:, 0] == 0, 1].max() == pytest.approx(110 + 2.306 * (600 / 8 / 9) ** 0.5, abs=0.01)
    assert [text.get_text() for text in figures[0].legends[0].get_texts()] == ["a (n = 9)", "b (n = 1)"]


def test_chart_pools_stress_separates_labels_and_ignores_outliers(tmp_path, figures):
    rng = np.random.default_rng(0)
    labels = ["AA1", "AA2", "AH0", "AE1", "AO1"] * 20
    rows = [f"{label},{rng.normal(600, 30):.0f},{rng.normal(1300, 60):.0f}" for label in labels]
    (tmp_path / "v.csv").write_text("\n".join(["label,F1_50,F2_50", *rows, "AA1,1500,3000"]))
    plot_vowels(tmp_path / "v.csv", tmp_path / "x.png", DEFAULTS)
    (axes,) = figures[0].axes
    assert max(axes.get_xlim()) < 1600 and max(axes.get_ylim()) < 750
    boxes = {text.get_text(): text.get_window_extent().padded(-2) for text in axes.texts}
    assert sorted(boxes) == ["AA", "AE", "AH", "AO"]
    assert not any(first.overlaps(second) for first, second in combinations(boxes.values(), 2))


def test_trajectory_follows_the_measured_points(tmp_path, figures):
    (tmp_path / "v.csv").write_text("label,F1_20,F1_50,F1_80,F2_20,F2_50,F2_80\nAY1,700,600,400,1200,1500,1900\n")
    plot_vowels(tmp_path / "v.csv", tmp_path / "x.png", DEFAULTS, trajectories="AY")
    (axes,) = figures[0].axes
    assert axes.lines[0].get_xydata().tolist() == [[1200, 700], [1500, 600]] and axes.texts[0].xy == (1900, 400)


@pytest.mark.parametrize(
    ("plot", "text", "message"),
    [
        (plot_vowels, "key,label,F1,F2\nk,i,300,2200\nTotal,,300,2200\n", "line 3: 'Total' looks like a summary"),
        (plot_vowels, "vowel,F1,F2\ni,300,2200\nAverage,300,2200\n", "line 3: 'Average' looks like a summary"),
        (plot_contours, "key,label,f0_0,f0_100\nk,T1,200,210\n,,200,210\n", "line 3: the label is empty"),
        (plot_curves, "snr,error\n0,30\n10,20\nTotal,50\n", "'Total' .* looks like a summary"),
    ],
)
def test_summary_row_is_refused(tmp_path, plot, text, message):
    (tmp_path / "table.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        plot(tmp_path / "table.csv", tmp_path / "figure.png", DEFAULTS)
