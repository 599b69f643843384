"""`measure` on tracks that are known functions of time."""

import csv
import json
from dataclasses import fields

import numpy as np
import pytest
import soundfile
from parselmouth.praat import call

from speechtools.errors import InputError
from speechtools.features import Column, Grid, Header, Stream, Utterance
from speechtools.io.hdf5.archive_reader import open_archive
from speechtools.io.hdf5.archive_writer import write_archive
from speechtools.io.tables.parser import read_untyped_table
from speechtools.selection import Selection, intersect_selections
from speechtools.settings.phonetics import MeasureSettings
from speechtools.workflows.corpus.labels import TokenSelection, read_labels
from speechtools.workflows.corpus.sources import find_corpus
from speechtools.workflows.phonetics.measurement import measure_archives

PHONES = [(0.1, 0.2, "h"), (0.2, 0.5, "æ"), (0.5, 0.6, "d"), (1.0, 1.2, "i"), (1.203, 1.2035, "ə"), (1.5, 1.9, "u")]
WORDS = [(0.1, 0.6, "had"), (1.0, 1.2, "E")]


def save_textgrid(path, tiers, end=2.0):
    grid = call("Create TextGrid", 0, end, " ".join(f"t{i}" for i in range(len(tiers))), "")
    for number, (name, intervals) in enumerate(tiers.items(), 1):
        call(grid, "Set tier name", number, name)
        for time in sorted({time for interval in intervals for time in interval[:2]} - {0, end}):
            call(grid, "Insert boundary", number, time)
        for start, stop, label in intervals:
            call(
                grid, "Set interval text", number, call(grid, "Get interval at time", number, (start + stop) / 2), label
            )
    path.parent.mkdir(parents=True, exist_ok=True)
    call(grid, "Save as text file", str(path))


@pytest.fixture
def study(tmp_path, monkeypatch):
    """F1 = 1000 t for anna and twice that for ben; f0 = 100 t, but unvoiced before 0.3 s."""
    monkeypatch.chdir(tmp_path)
    index = np.arange(Grid().count_frames(2.0))
    times = Grid().compute_times(index)
    frames = np.column_stack([1000 * times, np.where(times < 0.3, np.nan, 100 * times)])
    utterances = [Utterance(key, key, frames * [i + 1, 1], index) for i, key in enumerate(["anna/one", "ben/one"])]
    write_archive(Stream(Header((Column("F1"), Column("f0"))), utterances), "tracks.h5")
    for key, *_ in utterances:
        save_textgrid(tmp_path / f"grids/{key}.TextGrid", {"words": WORDS, "phones": PHONES})
    return tmp_path


def measure_rows(*sources, long=False, **options):
    """The rows of `measure` as dicts. `options` are those of the command."""
    options = {"segments": "grids", **options}
    selection, settings = (
        cls(**{field.name: options.pop(field.name) for field in fields(cls) if field.name in options})
        for cls in (TokenSelection, MeasureSettings)
    )
    archives = [open_archive(source) for source in sources or ["tracks.h5"]]
    columns = measure_archives(archives, selection, settings, **options).build_columns(long=long)
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def write_tracks(path, tracks, key="anna/one", **header_fields):
    """An archive of one 2 s recording. `tracks` maps each column to a function of time."""
    frame_index = np.arange(Grid().count_frames(2.0))
    frames = np.column_stack([track(Grid().compute_times(frame_index)) for track in tracks.values()])
    header = Header(tuple(Column(name, "Hz") for name in tracks), **header_fields)
    write_archive(Stream(header, [Utterance(key, "anna/one", frames, frame_index)]), path)
    return path


def test_row_has_context_and_values(study):
    row = measure_rows(only="vowels", at="20,50,mean,median")[0]
    assert list(row.values())[:10] == ["anna/one_2_0000200", "anna/one", "anna", "æ", "h", "d", "had", 0.2, 0.5, 0.3]
    assert [row[f"F1_{at}"] for at in (20, 50, "mean", "median")] == pytest.approx([260, 350, 347.5, 347.5])
    assert np.isnan(row["f0_20"]) and (row["f0_50"], row["f0_mean"]) == pytest.approx((35, 39.75))


def test_frames_outside_a_token_are_ignored(study):
    rows = measure_rows(only="æ,ə", at="0,100,mean")
    assert (rows[0]["F1_0"], rows[0]["F1_100"]) == pytest.approx((202.5, 492.5))
    assert rows[1]["label"] == "ə" and np.isnan([rows[1]["F1_0"], rows[1]["F1_mean"]]).all()


def test_lobanov_removes_the_speakers_scale_and_keeps_trajectories(study):
    rows = measure_rows(only="æ,i,u", at="20,50", lobanov=True)
    midpoint_values = np.array([350, 1100, 1700])
    assert [row["z_F1_50"] for row in rows] == pytest.approx(
        [*(midpoint_values - 1050) / midpoint_values.std(ddof=1)] * 2, abs=1e-5
    )
    assert rows[0]["z_F1_20"] == pytest.approx((260 - 1050) / midpoint_values.std(ddof=1), abs=1e-5)


def test_word_comes_from_the_tier_of_the_same_speaker(study):
    tiers = {
        "Zoë - words": WORDS,
        "Zoë - phones": PHONES[:2],
        "Al - words": [(0, 1, "oh")],
        "Al - phones": [(0.3, 0.4, "o")],
    }
    save_textgrid(study / "two/anna/one.TextGrid", tiers)
    rows = measure_rows(segments="two", only="vowels")
    assert [(row["speaker"], row["label"], row["word"]) for row in rows] == [("Zoë", "æ", "had"), ("Al", "o", "oh")]


def test_point_tier_is_measured_at_its_points(study):
    grid = call("Create TextGrid", 0, 2, "tones", "tones")
    call(grid, "Insert point", 1, 0.777, "H*")
    call(grid, "Save as text file", "grids/anna/one.TextGrid")
    (study / "grids/ben/one.TextGrid").unlink()
    assert [(row["duration"], row["F1_50"]) for row in measure_rows()] == [(0, pytest.approx(777))]


def test_tables_give_segments_labels_and_speakers(study):
    (study / "segments").write_text("a anna/one 0.2 0.5\nb ben/one 1 -1\n")
    (study / "labels").write_text("a x\nb y\n")
    (study / "utt2spk").write_text("anna/one A\nben/one B\n")
    rows = measure_rows(segments="segments", labels="labels", utt2spk="utt2spk")
    assert [(row["label"], row["speaker"], row["end"]) for row in rows] == [("x", "A", 0.5), ("y", "B", 1.995)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tier": "phone"}, "no tier 'phone'; it has 'words', 'phones'"),
        ({"only": "i,y"}, "matches 'y'; the labels are 'd', 'h', 'i'"),
        ({"at": "0.2,0.5"}, "fractions"),
        ({"at": "0:100:0"}, "at most 1001 points"),
        ({"only": "i,u", "lobanov": True}, "fewer than 3 distinct vowels"),
        ({"at": "120"}, "from 0 to 100"),
        ({"columns": "f0", "lobanov": True}, "needs formants"),
    ],
)
def test_invalid_options_are_reported(study, options, message):
    with pytest.raises(InputError, match=message):
        measure_rows(**options)


def test_token_past_the_end_gives_both_times(study):
    save_textgrid(study / "grids/ben/one.TextGrid", {"phones": [(1.9, 2.2, "a")]}, end=3)
    with pytest.raises(InputError, match=r"from 1\.9 to 2\.2 s, but 'ben/one' ends at (2\.00|1\.99) s"):
        measure_rows()


def test_textgrid_directory_disambiguates_recording_names(study):
    assert {row["file"] for row in measure_rows(segments="grids/ben/one.TextGrid")} == {"ben/one"}
    save_textgrid(study / "one.TextGrid", {"phones": PHONES})
    with pytest.raises(InputError, match="matches the recordings 'anna/one', 'ben/one'"):
        measure_rows(segments="one.TextGrid")


def test_textgrid_without_recording_is_reported(study):
    save_textgrid(study / "grids/cleo/two.TextGrid", {"phones": PHONES})
    with pytest.raises(InputError, match=r"no recording for 'grids/cleo/two\.TextGrid'"):
        measure_rows()


def test_x_sampa_stays_text(study, run):
    labels = ["@", "=a", "+", "-1", "$", '"a', "a,b", "'@", "?", "æ"]
    save_textgrid(study / "x/anna/one.TextGrid", {"phones": [(i / 8, (i + 1) / 8, x) for i, x in enumerate(labels)]})
    run("for f in x.csv x.tsv; do speechtools measure tracks.h5 --segments x -o $f; done")
    text = (study / "x.csv").read_text("utf-8")
    assert text.startswith("\N{BYTE ORDER MARK}key,")
    assert [row["label"] for row in csv.DictReader(text.splitlines())][:6] == ["'@", "'=a", "'+", "'-1", "$", '"a']
    assert read_untyped_table("x.csv").get_text(3) == read_untyped_table("x.tsv").get_text(3) == labels
    rows = json.loads(run("speechtools measure tracks.h5 --segments x --only '?' --json").stdout)
    assert [row["label"] for row in rows] == ["?"]


def test_extraction_measure_and_labels_use_the_same_keys(study):
    for speaker in "anna", "ben":
        soundfile.write(f"grids/{speaker}/one.wav", np.zeros(16000), 8000)
    corpus = find_corpus("grids", segments="grids", only="æ,i")
    keys = [segment.key for recording in corpus.recordings for segment in recording.segments]
    assert keys == [row["key"] for row in measure_rows(only="æ,i")]
    assert list(read_labels("grids", keys).values()) == ["æ", "i"] * 2
    assert list(read_labels("grids", keys, "words").values()) == ["had", "E"] * 2
    save_textgrid(study / "grids/ben/one.TextGrid", {"words": WORDS, "phones": [(0.25, 0.5, "e"), *PHONES[2:]]})
    with pytest.raises(InputError, match="no label for 'ben/one_2_0000200'"):
        read_labels("grids", keys)


def test_segmented_and_whole_archives_give_the_same_table(demo, run):
    run("speechtools extract-mfcc audio --segments audio --only vowels -o cut.h5")
    whole, segmented = (
        measure_rows(demo / name, segments=demo / "audio", at="0,37,mean") for name in ("mfcc.h5", "cut.h5")
    )
    assert len(whole) > 100
    np.testing.assert_equal(whole, segmented)


def measure_first_row(tracks, **options):
    """The row of the token from 0.2 to 0.5 s, whose frames are centered at 0.2025 ... 0.4925 s."""
    return measure_rows(write_tracks("one.h5", tracks), segments="grids/anna/one.TextGrid", only="æ", **options)[0]


@pytest.mark.parametrize("column", ["f0", "log_f0", "F2"])
def test_points_and_medians_never_fall_inside_a_jump(study, column):
    row = measure_first_row({column: lambda times: np.where(times < 0.35, 203, 101)}, at="48,50,median")
    assert [row[f"{column}_{point}"] for point in (48, 50, "median")] == [203, 101, 101]


def test_ranges_statistics_and_dct(study):
    tracks = {"F1": lambda times: 500 + 100 * np.cos(np.pi * (times - 0.1975) / 0.3), "f0": lambda times: 1000 * times}
    row = measure_first_row(tracks, at="0:100:25,min,max,sd", dct=3)
    assert [row[f"f0_{point}"] for point in (25, 50, 75, "min", "max")] == pytest.approx([275, 350, 425, 202.5, 492.5])
    assert row["f0_sd"] == pytest.approx(10 * np.arange(30).std(ddof=1), rel=1e-5)
    assert [row[f"F1_dct{order}"] for order in range(3)] == pytest.approx([500, 50, 0], abs=1e-3)


def test_semitones_and_bark_convert_frames_before_averaging(study):
    tracks = {"F1": lambda times: 1000 + 0 * times, "f0": lambda times: np.where(times < 0.35, 100, 400)}
    row = measure_first_row(tracks, at="20,80,mean", semitones="50", bark=True)
    assert [row[f"st_f0_{point}"] for point in (20, 80, "mean")] == pytest.approx([12, 36, 24])
    assert row["bark_F1_mean"] == pytest.approx(8.527, abs=1e-3)


def test_semitones_relative_to_the_speaker_median(study):
    rows = measure_rows(only="d,i,u", at="median", semitones="speaker")[:3]
    expected = 12 * np.log2(np.array([54.75, 109.75, 169.75]) / 109.75)
    assert [row["st_f0_median"] for row in rows] == pytest.approx(expected, abs=1e-3)


def test_nearey_divides_by_the_geometric_mean_of_f1_and_f2(study):
    write_tracks("one.h5", {"F1": lambda times: 1000 * times, "F2": lambda times: 4000 * times})
    rows = measure_rows("one.h5", segments="grids/anna/one.TextGrid", only="æ,i,u", at="50,sd", nearey=True)
    scale = 2 * (350 * 1100 * 1700) ** (1 / 3)
    assert [rows[0]["nearey_F2_50"], rows[0]["nearey_F1_sd"]] == pytest.approx(
        [1400 / scale, rows[0]["F1_sd"] / scale], rel=1e-4
    )


def test_lobanov_parameters_exclude_consonants(study):
    expected = [row["z_F1_50"] for row in measure_rows(only="æ,i,u", lobanov=True)]
    assert [row["z_F1_50"] for row in measure_rows(lobanov=True) if row["label"] in "æiu"] == expected


def test_long_format_has_a_row_for_each_point(study):
    rows = measure_rows(only="æ", at="20,mean", long=True)
    assert [(row["speaker"], row["point"], row["F1"]) for row in rows] == [
        ("anna", "20", 260), ("anna", "mean", 347.5), ("ben", "20", 520), ("ben", "mean", 695)
    ]  # fmt: skip
    assert rows[0]["time"] == 0.26 and np.isnan(rows[1]["time"])


def test_min_duration_is_inclusive(study):
    assert [row["label"] for row in measure_rows(min_duration=0.2)] == list("æiu") * 2


def test_tiers_and_speaker_tables_are_joined(study):
    (study / "speakers.csv").write_text("age;Speaker;sex\n007;ben;m\n31;anna;f\n")
    rows = measure_rows(only="i", join_tiers=["words"], speaker_table="speakers.csv")
    assert [list(row.items())[-3:] for row in rows] == [
        [("words", "E"), ("age", "31"), ("sex", "f")],
        [("words", "E"), ("age", "007"), ("sex", "m")],
    ]
    (study / "speakers.csv").write_text("speaker,sex\nanna,f\n")
    with pytest.raises(InputError, match="lacks the speakers 'ben'"):
        measure_rows(speaker_table="speakers.csv")
    (study / "speakers.csv").write_text("Who,Values\nspeaker,sex\nanna,f\nben,m\n")
    with pytest.raises(InputError, match="line 2: this is a second header"):
        measure_rows(speaker_table="speakers.csv")


def test_corrections_override_only_their_tokens_and_columns(study):
    write_tracks("fix.h5", {"F1": lambda times: 777 + 0 * times}, key="anna/one_2_0001000")
    rows = measure_rows(only="i,u", corrections=["fix.h5"])
    assert [(row["F1_50"], row["f0_50"]) for row in rows] == [(777, 110), (1700, 170), (2200, 110), (3400, 170)]
    with pytest.raises(InputError, match="match no token"):
        measure_rows(only="u", corrections=["fix.h5"])


def test_each_speaker_tier_is_measured_on_its_own_channel(data, run):
    cases = data.parent / "cases"
    track = f"speechtools get-f0 {cases}/audio/two-speakers.wav"
    segments = f"--segments {cases}/textgrids/two-speakers.TextGrid"
    rows = json.loads(run(f"{track} {segments} | speechtools measure {segments} --at median --json").stdout)
    assert {row["speaker"]: row["f0_median"] for row in rows} == pytest.approx({"A": 255, "B": 141}, rel=0.05)
    result = run(f"{track} --channel 1 | speechtools measure {segments}", status=1)
    assert "--channel 'A=1,B=2'" in result.stderr and not result.stdout


def test_averages_come_with_frame_counts(study):
    rows = measure_rows(only="æ,ə", at="mean")
    assert list(rows[0])[10:] == ["F1_mean", "f0_mean", "F1_n", "f0_n", "stress", "overlap", "outlier"]
    assert [(row["F1_n"], row["f0_n"]) for row in rows[:2]] == [(30, 20), (0, 0)]


def test_recording_is_the_default_speaker(study):
    frame_index = np.arange(198)
    utterances = [Utterance(key, key, frame_index[:, None] * 1.0, frame_index) for key in ("a", "b", "c/d")]
    write_archive(Stream(Header((Column("F1"),)), utterances), "flat.h5")
    assert [row["speaker"] for row in measure_rows("flat.h5", segments=None)] == ["a", "b", "c"]


def test_overlap_is_the_fraction_with_speech_of_other_speakers(study):
    tiers = {
        "A - phones": [(0.2, 0.6, "AA1"), (1.0, 1.2, "IY0"), (1.5, 1.7, "UW")],
        "B - phones": [(0.1, 0.3, "M"), (0.5, 0.55, "S"), (1.0, 1.2, "sil")],
        "C - words": [(0.25, 0.35, "oh"), (1.4, 1.8, "well")],
    }
    save_textgrid(study / "three/anna/one.TextGrid", tiers)
    rows = measure_rows(segments="three", tier="A - phones")
    assert [(row["stress"], row["overlap"]) for row in rows] == [("1", 0.5), ("0", 0), ("", 1)]


def test_outlier_ranks_mistracked_tokens_first(study):
    labels = ["AA1", "IY1", "AA2", "IY0"] * 9 + ["UW1"]
    save_textgrid(
        study / "many/anna/one.TextGrid", {"phones": [(i / 20, (i + 1) / 20, x) for i, x in enumerate(labels)]}
    )
    formants = np.tile([[700.0, 1100], [300, 2200]], (20, 1)) * np.random.default_rng(0).lognormal(0, 0.05, (40, 2))
    formants[[4, 7]] = formants[[5, 6]]
    tracks = {
        "F1": lambda times: formants[(times * 20).astype(int), 0],
        "F2": lambda times: formants[(times * 20).astype(int), 1],
    }
    scores = np.array([row["outlier"] for row in measure_rows(write_tracks("one.h5", tracks), segments="many")])
    assert np.flatnonzero(scores > 4).tolist() == [4, 7] and scores[[4, 7]].min() > 10 and np.isnan(scores[-1])


@pytest.mark.parametrize("selection", [{"only": "i"}, {"tier": "B - phones"}, {"tier": "2"}])
def test_one_fixed_channel_is_refused_even_if_only_one_speaker_is_selected(study, selection):
    save_textgrid(study / "two/anna/one.TextGrid", {"A - phones": [(0, 1, "a")], "B - phones": [(1, 1.9, "i")]})
    write_tracks("one.h5", {"f0": lambda times: 100 + times}, selection=Selection(channel=1))
    with pytest.raises(InputError, match="only channel 1 of 'anna/one'"):
        measure_rows("one.h5", segments="two", **selection)
    pasted = intersect_selections([Selection(channel=1), Selection(channel=2)])
    write_tracks("pasted.h5", {"f0": lambda times: 100 + times}, selection=pasted)
    with pytest.raises(InputError, match="fixed channels of 'anna/one'"):
        measure_rows("pasted.h5", segments="two", **selection)


def test_speaker_tiers_define_the_speakers_of_other_commands(data, run, tmp_path):
    cases = data.parent / "cases"
    (tmp_path / "ceilings").write_text("A 5500\nB 4500\n")
    run(
        f"speechtools track-formants {cases}/audio/two-speakers.wav --ceilings ceilings -o formants.h5 "
        f"--segments {cases}/textgrids/two-speakers.TextGrid"
    )
    archive = open_archive(tmp_path / "formants.h5")
    assert [np.nanmedian(frames[:, archive.columns.index("ceiling")]) for frames in archive.values()] == [5500, 4500]
    run("speechtools normalize formants.h5 --per speaker --columns F1 -o normalized.h5")
    means = [np.nanmean(frames[:, 0]) for frames in open_archive(tmp_path / "normalized.h5").values()]
    assert means == pytest.approx([0, 0], abs=1e-3)
