from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from speechtools.errors import InputError
from speechtools.frontend.transforms.row_filter import parse_condition

FRAMES = np.array([[100, 500], [np.nan, 600], [400, 700]])


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("f0>0", [0, 2]),
        ("0 < f0 < 350", [0]),
        ("not f0 > 0", [1]),
        ("f0 != 100", [2]),
        ("f0>0 && F1=700", [2]),
        ("F1 - f0 > 350 OR F1 / 2 == 300", [0, 1]),
    ],
)
def test_condition_selects_expected_rows(text, rows):
    assert np.flatnonzero(parse_condition(text, ["f0", "F1"], "x")(FRAMES)).tolist() == rows


@pytest.mark.parametrize("text", ["print(1) > 0", "f0.real > 0", "f0", "", "9**9**9 > f0", "(" * 400, "F0 > 0"])
def test_invalid_condition_is_rejected(text):
    with pytest.raises(InputError):
        parse_condition(text, ["f0", "F1"], "x")


@given(st.text() | st.lists(st.sampled_from([*"<>=!()-+*/&|0. '", "f0", "1e999", " and ", "not "])).map("".join))
def test_arbitrary_text_gives_mask_or_input_error(text):
    with suppress(InputError):
        assert parse_condition(text, ["f0", "F1"], "x")(FRAMES).shape == (3,)
