from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from parselmouth.praat import call

from speechtools.errors import InputError
from speechtools.io.interchange.textgrid import read_textgrid
from speechtools.workflows.corpus.textgrids import read_textgrid_tokens

SAVE_COMMANDS = "Save as text file", "Save as short text file"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("textgrid") / "one.TextGrid"


def save_textgrid(path, labels, save_command, start=0.0):
    """Save with Praat a TextGrid that has an interval and a point for each label."""
    grid = call("Create TextGrid", start, len(labels), "phones empty tones", "tones")
    for i, label in enumerate(labels):
        if i:
            call(grid, "Insert boundary", 1, i)
        call(grid, "Set interval text", 1, i + 1, label)
        call(grid, "Insert point", 3, i + 0.5, label)
    call(grid, save_command, str(path))


label_fragments = st.sampled_from([*'"æʊ@=!$?[]1 -\n', "xmin = 3", "item [2]:", "<exists>"])


@given(
    st.lists(st.lists(label_fragments, max_size=4).map("".join), min_size=1, max_size=4),
    st.sampled_from([*SAVE_COMMANDS, "Save as chronological text file"]),
)
def test_reads_long_short_and_chronological_formats(path, labels, save_command):
    save_textgrid(path, labels, save_command)
    phones, empty, tones = read_textgrid(path)
    expected_labels = [" ".join(label.split()) for label in labels]
    assert phones.intervals == [(i, i + 1, label) for i, label in enumerate(expected_labels)]
    assert empty.intervals == [(0, len(labels), "")]
    assert tones.is_point_tier and tones.intervals == [
        (i + 0.5, i + 0.5, label) for i, label in enumerate(expected_labels)
    ]


@pytest.mark.parametrize("start", [-0.25, 5e-5])
@pytest.mark.parametrize("save_command", SAVE_COMMANDS)
def test_negative_times_and_exponents(path, save_command, start):
    save_textgrid(path, ["a"], save_command, start)
    assert read_textgrid(path)[0].intervals == [(start, 1, "a")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("save_command", SAVE_COMMANDS)
def test_encodings_line_ends_and_no_last_newline(path, save_command, encoding):
    save_textgrid(path, ["æ", "ʊ"], save_command)
    expected = read_textgrid(path)
    path.write_bytes(path.read_text("utf-16").strip().replace("\n", "\r\n").encode(encoding))
    assert read_textgrid(path) == expected


@pytest.mark.parametrize("save_command", SAVE_COMMANDS)
def test_file_truncated_at_any_line_is_refused(path, save_command):
    save_textgrid(path, ["a", "b"], save_command)
    lines = path.read_text().splitlines(keepends=True)
    for count in range(len(lines)):
        path.write_text("".join(lines[:count]))
        with pytest.raises(InputError, match=r"one\.TextGrid"):
            read_textgrid(path)


@pytest.mark.parametrize("name", ["overlap-other-tier", "named-texttier", "chronological"])
def test_unusual_textgrids_give_the_tokens_of_the_plain_one(data, name):
    expected, actual = (
        list(read_textgrid_tokens(data.parent / f"cases/textgrids/{stem}.TextGrid", "one", None))
        for stem in ("plain", name)
    )
    assert [token[:5] for token in actual] == [token[:5] for token in expected] and len(actual) == 2


def test_overlapping_intervals_in_the_selected_tier_are_refused(path):
    save_textgrid(path, ["a", "b"], SAVE_COMMANDS[0])
    path.write_text(path.read_text().replace("xmin = 1 ", "xmin = 0.5 "))
    with pytest.raises(InputError, match=r"from 0\.5 to 2 s"):
        list(read_textgrid_tokens(path, "one", "phones"))
    assert len(list(read_textgrid_tokens(path, "one", "tones"))) == 2


@given(st.sampled_from(SAVE_COMMANDS), st.integers(0, 900), st.integers(0, 30), st.text('"019.e-\n na', max_size=6))
def test_corruption_gives_valid_tokens_or_an_input_error(path, save_command, offset, length, replacement):
    save_textgrid(path, ["a", "b"], save_command)
    text = path.read_text()
    offset %= len(text)
    path.write_text(text[:offset] + replacement + text[offset + length :])
    with suppress(InputError):
        assert all(token.start <= token.end for token in read_textgrid_tokens(path, "one", "1"))


def test_comments_end_at_a_carriage_return(path):
    save_textgrid(path, ["a", "i"], "Save as chronological text file")
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r"))
    assert read_textgrid(path)[0].intervals == [(0, 1, "a"), (1, 2, "i")]
