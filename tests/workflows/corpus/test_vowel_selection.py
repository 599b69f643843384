# ruff: noqa: RUF001
import pytest

from speechtools.errors import InputError
from speechtools.workflows.corpus.alphabets import find_vowels
from speechtools.workflows.corpus.labels import TokenSelection, match_tokens, read_tokens


@pytest.mark.parametrize(
    ("vowels", "others"),
    [
        ("AA1 ER0 IY2 AH0", "Y V HH W NG sil sp spn {LG} <unk>"),
        ("iy uw ae ax-h axr ix ux", "sh y hh w h# pau epi tcl q el eng dx hv"),
        ("ahn ih aa", "tq nx y SIL VOCNOISE IVER"),
        ("aj əw ɛ̃ á ʉː ˈaɪ a˥˩ ɝ y ø a1 ɑɹ", "j w tʃ n̩ ç ʔ pʰ t͡s ð θ i̯ ɲ sil <eps>"),
        ("i: I e: E a O U @ Y y: 2: 9 6 a:6 aI OY", "t ? S Z N C x j tS <p:> <usb>"),
        ('{ V Q 3: @U e@ "A: a~ @` 1 } I\\', "T D r\\ dZ n= t_h 4 5 j w !\\ i_^"),
        ("y", "t s"),
        ("", "t s sil"),
    ],
)
def test_vowels_are_found_in_each_alphabet(vowels, others):
    assert find_vowels(f"{vowels} {others}".split(), "x") == set(vowels.split())


@pytest.mark.parametrize(("name", "expected"), [("sampa", "i: I e: E a O U @"), ("timit", "iy uw ae ax-h")])
def test_only_vowels_in_sampa_and_timit_textgrids(data, name, expected):
    selection = TokenSelection(data.parent / f"cases/textgrids/{name}.TextGrid", only="vowels")
    assert [token.label for token in read_tokens(selection, ["one"])] == expected.split()


def select_labels(only, labels, recordings=()):
    keys = [f"key{index}" for index in range(len(labels))]
    return [labels[index] for index in match_tokens(only, "x", keys, labels, recordings)]


def test_unclassifiable_labels_are_listed_and_can_be_excluded():
    labels = ["a", "t", "ang", "i"]
    with pytest.raises(InputError, match=r"labels 'ang' of x are neither.*'vowels,!ang'"):
        select_labels("vowels", labels)
    assert select_labels("vowels,!ang", labels) == ["a", "i"]
    assert select_labels("vowels,ang", labels) == ["a", "ang", "i"]


def test_recordings_may_use_different_alphabets():
    assert select_labels("vowels", ["UW1", "Y", "HH", "y", "ʃ"], "aaabb") == ["UW1", "y"]


@pytest.mark.parametrize(
    ("only", "expected"),
    [("AA", "AA1 AA0"), ("*1", "AA1 IY1"), ("!*0,!T", "AA1 IY1"), ("vowels,!key0", "AA0 IY1"), ("key3,IY1", "IY1 T")],
)
def test_only_accepts_patterns_keys_and_exclusions(only, expected):
    assert select_labels(only, ["AA1", "AA0", "IY1", "T"]) == expected.split()
