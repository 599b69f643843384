import numpy as np
import pytest

from speechtools.io.tables.parser import CategoricalColumn, Field, read_table
from speechtools.io.tables.report import FormattedNumber, write_columns, write_rows

KEYS = ["=1+1", "-1", "'@", 'x,"y"', "# 2", '"q"', '"a', "50%s", "Zoë b"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [("r.CSV", '\'=1+1,"a,b",-1.5,-2,-0.25,NA,NA\n'), ("r.tsv", "=1+1\ta,b\t-1.5\t-2\t-0.25\tNA\tNA\n")],
)
def test_output_name_selects_separator_and_escaping(tmp_path, name, expected):
    write_rows([["=1+1", "a,b", -1.5, -2, FormattedNumber("-0.25"), None, np.nan]], tmp_path / name)
    assert (tmp_path / name).read_text() == expected


@pytest.mark.parametrize("name", ["r.csv", "r.tsv"])
def test_columns_are_written_as_rows_are_and_read_back(tmp_path, name):
    keys = CategoricalColumn(np.arange(20_000) % len(KEYS), KEYS)
    scores = np.random.default_rng(0).normal(size=20_000) * 10.0 ** (np.arange(20_000) % 20 - 10)
    scores[-1] = np.nan
    write_columns([keys, scores], tmp_path / name, digits=8)
    write_rows(zip(keys.tolist(), scores.tolist(), strict=True), tmp_path / f"rows-{name}", digits=8)
    assert (tmp_path / name).read_bytes() == (tmp_path / f"rows-{name}").read_bytes()
    table = read_table(tmp_path / name, [Field("key"), Field("score", number=True)])
    assert table.text["key"].tolist() == keys.tolist()
    np.testing.assert_allclose(table.numbers["score"], scores, rtol=1e-7)
