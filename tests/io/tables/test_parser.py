import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from speechtools.errors import InputError
from speechtools.io.tables import kaldi_lists
from speechtools.io.tables.cells import is_na
from speechtools.io.tables.kaldi_lists import KEY_FIELD, LABEL_FIELD
from speechtools.io.tables.parser import Field, read_table, read_untyped_table

SPEAKER, KEY = Field("speaker model suspect utt1"), Field("key segment questioned utt2")
SCORE, LABEL = Field("score llr", number=True), Field("label target type answer", choices={"target": 1, "nontarget": 0})
SCORE_ROWS = [("007", "1e3", 1.5), ("anna", "josé/01", -2.25), ("ben", "ben/02", 3.0)]
HEADER_WORDS = [
    "speaker",
    "model",
    "suspect",
    "utt1",
    "key",
    "segment",
    "questioned",
    "utt2",
    "id",
    "file",
    "score",
    "label",
    "target",
    "Total",
    "NA",
]
KEYS = st.sampled_from(HEADER_WORDS) | st.text("ab01é#/.-_'", min_size=1, max_size=3).filter(lambda key: key != "#")
SEPARATORS = st.sampled_from([" ", "   ", "\t", ",", ", ", ";"])


@pytest.fixture(scope="module")
def save_text(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table"

    def save(text):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return save


def read_rows(path, *layout):
    table = read_table(path, layout)
    return list(zip(*((table.text | table.numbers)[field.name].tolist() for field in layout), strict=True))


@given(
    separator=SEPARATORS,
    newline=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    byte_order_mark=st.sampled_from(["", "\ufeff"]),
    title=st.sampled_from([[], ["Scores of the second run"], ["Run 2", ""], ["# a comment", ""]]),
    header=st.sampled_from([None, ("speaker", "key", "score"), ("Model", "Segment_ID", "LLR")]),
    order=st.permutations(range(3)),
    ending=st.sampled_from(["", "\n", "\n\n\n"]),
    is_quoted=st.booleans(),
)
def test_dialects_give_same_rows(
    save_text, separator, newline, byte_order_mark, title, header, order, ending, is_quoted
):
    rows = [(a, b, str(score).replace(".", "," if separator == ";" else ".")) for a, b, score in SCORE_ROWS]
    rows = [[row[i] for i in order] for row in [header, *rows]] if header else rows
    lines = [separator.join(f'"{cell}"' if is_quoted else cell for cell in row) for row in rows]
    path = save_text(byte_order_mark + newline.join(title + lines) + ending)
    assert read_rows(path, SPEAKER, KEY, SCORE) == SCORE_ROWS


@pytest.mark.parametrize("layout", [[KEY], [SPEAKER, KEY], [SPEAKER, KEY, LABEL], [SPEAKER, KEY, SCORE]], ids=len)
@given(rows=st.lists(st.tuples(KEYS, KEYS), min_size=1, max_size=6), separator=SEPARATORS, has_header=st.booleans())
@example(rows=[(word, word) for word in ("bee", "fee", "key", "pea", "tea")], separator=" ", has_header=False)
@example(rows=[(name, "questioned") for name in ("foil1", "suspect", "foil2")], separator=" ", has_header=False)
@example(rows=[("utt1", "utt2"), ("a", "b")], separator=" ", has_header=False)
def test_rows_out_equal_rows_in_for_any_keys(save_text, layout, rows, separator, has_header):
    known = {key for row in rows for key in row}
    cells = [[*row, "target" if LABEL in layout else "1"][: len(layout)] for row in rows]
    header = [[field.name.upper() for field in layout]] * has_header
    path = save_text("\n".join(map(separator.join, header + cells)))
    fields = [field.with_known(known) if field in (SPEAKER, KEY) else field for field in layout]
    assert read_rows(path, *fields) == [(*row, 1)[: len(layout)] for row in rows]


@settings(max_examples=150)
@given(st.lists(st.lists(st.sampled_from(["a", "b", "c", "1", "2.5"]), max_size=4), max_size=5), SEPARATORS)
def test_every_line_is_a_row_or_an_error(save_text, lines, separator):
    known = {"a", "b", "c", "1", "2.5"}
    path = save_text("".join(separator.join(cells) + "\n" for cells in lines))
    layout = SPEAKER.with_known(known), KEY.with_known(known), SCORE
    is_row = {n: len(cells) == 3 and cells[2][0].isdigit() for n, cells in enumerate(lines, 1) if cells}
    if all(is_row.values()):
        assert read_rows(path, *layout) == [(a, b, float(c)) for a, b, c in filter(None, lines)]
    else:
        with pytest.raises(InputError, match=r"line \d") as error:
            read_rows(path, *layout)
        assert any(f"line {number}:" in str(error.value) for number in is_row)


@pytest.mark.parametrize("text", ["suspect questioned\nfoil other\n", "foil other\n\nsuspect questioned\n"])
def test_synonyms_are_a_row_when_no_keys_are_known(save_text, text):
    assert sorted(read_rows(save_text(text), SPEAKER, KEY)) == [("foil", "other"), ("suspect", "questioned")]


def test_long_table_keeps_rows_and_line_numbers(save_text):
    rows = [(f"s{i % 7}", f"{'x' * (i % 140)} {i % 9001}".strip(), i) for i in range(40_000)]
    lines = ["\t".join(map(str, row)) for row in rows]
    lines[30_000:30_000] = "", "\t\t", "# a comment"
    assert read_rows(save_text("\n".join(lines)), SPEAKER, KEY, SCORE) == rows
    with pytest.raises(InputError, match="line 40004"):
        read_rows(save_text("\n".join([*lines, "a\tb\tmany"])), SPEAKER, KEY, SCORE)


@pytest.mark.parametrize("quote", ["", '"'])
def test_na_is_distinct_from_nan(save_text, quote):
    values = read_table(save_text(f"a,{quote}NA{quote}\nb,nan\nc,\nd,1\n"), [KEY, SCORE]).numbers["score"]
    assert (np.isnan(values).tolist(), is_na(values).tolist()) == ([1, 1, 1, 0], [1, 0, 0, 0])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a x 1\nb x\nc x 3 4\n", "line 2"),
        ("a y\nb x 1\nc x 3\n", "line 1"),
        ("my speaker y 2\nb x 1\nc x 3\n", "line 1"),
        ("a;x;1.234\nb;x;2,5\n", "line 2: the comma"),
        ("a x 1,234\nb x 2,500\n", "line 1: the comma"),
        ("a x 1\n".encode("utf-16"), "not UTF-8"),
        ("a" * 2_000_000, "line of over"),
        ("Qui;Quoi;Combien\na;x;1\n", "line 1: .* nor a header"),
        ("model,suspect,key,score\na,b,x,1\n", "'model', 'suspect' could be the speaker"),
    ],
    ids=range(9),
)
def test_ambiguous_table_is_refused(save_text, text, message):
    with pytest.raises(InputError, match=message):
        read_rows(save_text(text), SPEAKER, KEY, SCORE)


def test_exact_column_name_beats_synonyms(save_text):
    path = save_text("file,key,speaker,label,word\nx,k,anna,iy,heed\n")
    assert kaldi_lists.read_values(path, ["k"], KEY_FIELD, LABEL_FIELD) == {"k": "iy"}
    assert read_rows(save_text("speaker,key,type,label\na,k,tel,target\n"), SPEAKER, KEY, LABEL) == [("a", "k", 1)]


def test_untyped_table_skips_title_and_decodes_cells(save_text):
    table = read_untyped_table(save_text('Vowels,\n\nlabel,F1\n\'@,"500,5"\n"a,""b""",NA\n'))
    assert (table.names, table.get_text(0), table.lines.tolist()) == (["label", "F1"], ["@", 'a,"b"'], [4, 5])
    np.testing.assert_array_equal(table.parse_numbers(1), [[500.5], [np.nan]])


def test_duration_column_is_added_to_start(save_text):
    (segment,) = kaldi_lists.read_segments(save_text("key,recording,start,duration\nu1,r1,1,2\n"))
    assert (segment.start, segment.end) == (1, 3)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("u1 b,1.wav", {"u1": "b,1.wav"}),
        ("u1 b,1.wav\nu2 c;2.wav", {"u1": "b,1.wav", "u2": "c;2.wav"}),
        ("my key,a b.wav", {"my key": "a b.wav"}),
        ("file,wav\nu1,a b.wav", {"u1": "a b.wav"}),
        ("u1 sox a,b.wav -t wav - |", {"u1": "sox a,b.wav -t wav - |"}),
    ],
)
def test_scp_paths_may_hold_separators(tmp_path, text, expected):
    for name in "b,1.wav", "c;2.wav", "a b.wav":
        (tmp_path / name).touch()
    (tmp_path / "wav.scp").write_text(text)
    assert kaldi_lists.read_scp(tmp_path / "wav.scp") == expected


def test_key_list_may_have_trailing_separators(save_text):
    assert kaldi_lists.read_keys(save_text("key,\na,\nb,\n"), ["a", "b"]) == ["a", "b"]


@pytest.mark.parametrize("keys", [["bee", "fee", "key", "pea", "tea"], ["id", "a"], ["# 2", '"q"', "a,b"]])
def test_key_list_keeps_every_known_key(save_text, keys):
    assert kaldi_lists.read_keys(save_text("\n".join(keys)), keys) == keys
