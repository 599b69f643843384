from contextlib import suppress

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from speechtools.errors import InputError
from speechtools.features import Grid
from tests.workflows.archives.exchange_helpers import import_files, import_text


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("exchange")


@pytest.mark.parametrize(
    "text",
    [
        "key,time,a,b\nt,0.0125,1.5,2\nt,0.0225,3,NA\n",
        "\ufeffTitle;;;\r\n;;;\r\nKey;Time (s);a;b\r\nt;0,0225;3;\r\nt;0,0125;1,5;2\r\n",
        "name;frameIndex;frameTime;a;b\n'unknown';0;0.000000;1.5e+00;2\n'unknown';1;0.010000;3;nan\n",
        "file,start,end,a,b\nt,0 days 00:00:00,0 days 00:00:00.020000,1.5,2\nt,0 days 00:00:00.010000,x,3,\n",
        '"","a","b"\n"1",1.5,2\n"2",3,NA\n',
        "key,a,class,b\nt,1.5,yes,2\nt,3,,NA\n",
        "# a b\n1.5 2\n3 --undefined--\n",
        "@relation x\n\n@attribute name string\n@attribute frameTime numeric\n@attribute a numeric\n"
        "@attribute b numeric\n@attribute class numeric\n\n@data\n\n'unknown',0.0,1.5,2,?\n'unknown',0.01,3,?,?\n",
        "a b\n1,5 2\n3,0 NA\n",
    ],
    ids=[
        "exported",
        "spreadsheet",
        "openSMILE",
        "openSMILE in Python",
        "R",
        "remarks",
        "comment",
        "ARFF",
        "decimal commas",
    ],
)
def test_table_dialects_give_same_frames(tmp_path, text):
    header, utterances = import_text(tmp_path, text)
    assert (header.names, header.grid, utterances["t"].frame_index.tolist()) == (["a", "b"], Grid(), [0, 1])
    np.testing.assert_array_equal(utterances["t"].frames, [[1.5, 2], [3, np.nan]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n3,x\n", "line 3: 'x'"),
        ("a,b\n1,2\n3,4\n5\n", "line 4: '5' has 1 cells"),
        ("f0\n1,5\n2,5\n", "line 1: 'f0' has"),
        ("time,a\n0.0125,1\n0.0125,2\n", "two rows"),
        ("time,a\n0.1,1\n0.1234,2\n0.19,3\n", "--step"),
        ("time (ms),a\n10,1\n20,2\n", "milliseconds"),
        ("who,a\nanna,1\n", "Name it `key`"),
        ("a,b\n1,inf\n", "infinite"),
        ("a,b\n1,2\n,\n3,4\n", "line 3: this may be a frame"),
        ('key,time,a,b\na,0.0125,500,"1,500"\n', "line 2: the comma in '1,500'"),
        ("a\tb\n500\t1,500\n", "line 2: the comma in '1,500'"),
        ('a,b\n500,"1,500.5"\n', "line 2: '1,500.5'"),
        ("key,time,a\nk,0.0125,1\nk,0.0225,2\nTotal,0.035,3\n", "'Total' .* summary"),
        ("key,a\nk,1\nk,2\nTOTAL:,3\n", "summary"),
        ("1.5,2\n2.5,4\nTotal,6\n", "line 3: 'Total'"),
        ("k,1,oops\nk,2,3\n", "line 1: 'oops'"),
        ("0,1\n1.5,2\n", "names or values"),
        ("key,time,a\n# 2,0.0125,1\nk,0.0125,1\n", "comment or a row"),
        ("key,time,a\n,0.0125,1\n", "line 2: the key is empty"),
        ("time_ms,a\n10,1\n20,2\n", "milliseconds"),
        ("zeit,a\n0.10,1\n0.11,5\n0.12,2\n", "'zeit' .* rises like frame times"),
        ("0.10 1\n0.11 5\n0.12 2\n", "Column 1 .* rises like frame times"),
        ("file,utt,a\nx,y,1\n", "'file', 'utt' could be the key"),
        ("My title,,\nk,1,2\n", "line 1: this may be a title"),
        ("a,,b\n1,2,3\n", "Column 2 .* no name"),
        ("key,frame,a\nt,10,1\nt,3,2\n", "skip or repeat"),
    ],
)
def test_ambiguous_tables_are_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        import_text(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "key"),
    [
        (",0,1\n0,1.5,2\n1,3,4\n,,\n", "t"),
        ("key,0,1\nk,1.5,2\n,,\nk,3,4\n", "k"),
        (",a,b\nk,1.5,2\nk,3,4\n", "k"),
        ("19_198 1.5 2\n19_198 3 4\n", "19_198"),
        ("file,key,a,b\nx.wav,k,1.5,2\nx.wav,k,3,4\n", "k"),
        ("007,1.5,2\n007,3,4\n", "007"),
        ("frame,a,b\n2,3,4\n1,1.5,2\n", "t"),
        ("file,start,a,b\nk,0 days,1.5,2\nk,0 days 00:00:00.01,3,4\n", "k"),
    ],
)
def test_indexes_and_numeric_keys_are_not_features(tmp_path, text, key):
    assert {k: u.frames.tolist() for k, u in import_text(tmp_path, text)[1].items()} == {key: [[1.5, 2], [3, 4]]}


def test_step_moves_rows_to_the_nearest_frame(tmp_path):
    _, utterances = import_text(tmp_path, "time,a\n0.1,1\n0.1234,2\n0.19,3\n", step=0.01)
    assert utterances["t"].frame_index.tolist() == [9, 11, 18]


@given(st.lists(st.sampled_from([*',;\t \n\n"#', "key", "time", "a", "1", "0.5", "-2", "NA", "1e99", "[", "]"])))
@example(["key,time\n"])
def test_arbitrary_text_gives_frames_or_input_error(directory, fragments):
    with suppress(InputError):
        header, utterances = import_text(directory, "".join(fragments))
        assert all(u.frames.shape == (len(u.frame_index), len(header.columns)) for u in utterances.values())


@pytest.mark.parametrize("name", ["timestamp", "Time_s", "time (s)", "time_in_seconds", "frame_time"])
def test_listed_times_are_kept(tmp_path, name):
    header, utterances = import_text(tmp_path, f"{name},a\n1.00125,5\n1.0075,6\n1.01375,7\n")
    start_offset = 0.0125 if name == "frame_time" else 0
    times = header.grid.compute_times(utterances["t"].frame_index) - start_offset
    assert header.names == ["a"] and times == pytest.approx([1.00125, 1.0075, 1.01375])


@pytest.mark.parametrize(("names", "expected"), [("time,f0", (["f0"], [10, 11, 12])), ("a,b", (["a", "b"], [0, 1, 2]))])
def test_names_option_resolves_unnamed_times(tmp_path, names, expected):
    header, utterances = import_text(tmp_path, "0.1125 1\n0.1225 5\n0.1325 2\n", names=names)
    assert (header.names, utterances["t"].frame_index.tolist()) == expected


@pytest.mark.parametrize("text", ["0\n0\n120.5\n", "0;1,500\n0;1,500\n120,5;1,500\n"])
def test_leading_zero_row_is_not_a_header(tmp_path, text):
    assert import_text(tmp_path, text)[1]["t"].frames[:, 0].tolist() == [0, 0, 120.5]


def test_decimal_marks_are_checked_across_chunks(tmp_path):
    with pytest.raises(InputError, match="line 30002: the comma"):
        import_text(tmp_path, "key;a\n" + f"{'k' * 80};1.5\n" * 30_000 + "k;1,500\n")


@pytest.mark.parametrize(
    ("name", "columns", "first_time", "frame_count"),
    [
        ("praat-listing.txt", ["F1_Hz", "F2_Hz", "F3_Hz", "F4_Hz"], 1.00125, 80),
        ("opensmile-excerpt.csv", ["loud", "F0"], 1.5305, 50),
        ("opensmile-arff.csv", ["loud", "F0"], 0.0125, 50),
    ],
)
def test_real_listings(data, name, columns, first_time, frame_count):
    header, utterances = import_files(data.parent / "cases/tables" / name)
    (utterance,) = utterances.values()
    assert (header.names, len(utterance.frames)) == (columns, frame_count)
    assert header.grid.compute_times(utterance.frame_index[0]) == pytest.approx(first_time)
