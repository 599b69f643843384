"""Classification of phone labels in ARPAbet (with the TIMIT and Buckeye extensions), IPA and X-SAMPA.

A label alone is ambiguous: `y` is a glide in ARPAbet and a vowel in IPA, and `V` is a consonant in ARPAbet and a vowel
in X-SAMPA. The alphabet is therefore identified from the whole label set.
"""

import re
import unicodedata
from collections.abc import Callable, Collection
from functools import lru_cache
from typing import NamedTuple

from speechtools.errors import InputError, format_truncated_list

NON_SPEECH = re.compile(
    r"<.*>|\[.*\]|\(.*\)|\{\w+\}|[#_*.!\-]+|h#|!?sil|sp|spn|pau|epi|(voc)?noise|laugh|iver|unknown|(?-i:NS|LG|LS|BR|CG)",
    re.IGNORECASE,
)
ARPABET_VOWEL = "A[AEHOWXY]|AXR|AX-H|E[HRY]|I[HXY]|O[WY]|U[HWX]"
STRESSED_ARPABET_VOWEL = re.compile(f"({ARPABET_VOWEL})([012])", re.IGNORECASE)
IPA_VOWEL = "[aeiouyæøœɐɑɒɔɘəɚɛɜɝɞɤɨɪɯɵɶʉʊʌʏᵻᵿɿʅ]"  # noqa: RUF001
SAMPA_VOWEL = r"(?:[@3IU]\\|[aeiouyAEIMOQUVY{}@&1236789])"
NON_SYLLABIC_MARK = "\N{COMBINING INVERTED BREVE BELOW}"


def _strip_ipa_diacritics(label: str) -> str:
    """The base letters of `label`. A single non-syllabic vowel is a glide, and is replaced by `j`."""
    decomposed = unicodedata.normalize("NFD", label)
    letters = "".join(c for c in decomposed if unicodedata.category(c) in ("Ll", "Lu", "Lo"))
    if re.search(r"[{}@&?\\`]|^\d", label):  # X-SAMPA symbols
        return label
    return "j" if len(letters) == 1 and NON_SYLLABIC_MARK in decomposed else letters


def _strip_sampa_diacritics(label: str) -> str:
    """`label` without stress, length, tone and other diacritics. A trailing `_^` marks a glide."""
    return re.sub(r"""_.\\?|:\\?|["%'`~=.]|(?<=[A-Za-z])[045]$""", "", re.sub(r"^._\^$", "j", label))


class Alphabet(NamedTuple):
    """The patterns match a whole label after `strip_diacritics`."""

    name: str
    strip_diacritics: Callable[[str], str]
    vowel: str
    consonant: str


# In order of precedence: `iy` and `uw` are also well-formed IPA, and most ASCII IPA is well-formed X-SAMPA.
ALPHABETS = (
    Alphabet(
        "ARPAbet",
        str.upper,
        f"({ARPABET_VOWEL})N?[012]?",
        "[BDFGKLMNPQRSTVWYZ]|[CDHJSTWZ]H|[BDGKPT]CL|E[LMN][012]?|E?NG|[DN]X|HV|TQ",
    ),
    Alphabet(
        "IPA",
        _strip_ipa_diacritics,
        f"[jwɥ]?{IPA_VOWEL}{{1,3}}[jwɥɹɻ]?",
        f"((?!{IPA_VOWEL})[a-zß-ʯβθχᶑⱱ])+",
    ),
    Alphabet(
        "X-SAMPA",
        _strip_sampa_diacritics,
        rf"[jwH]?{SAMPA_VOWEL}{{1,3}}(?:[jw]|r\\?)?",
        rf"[OM]\\|((?!{SAMPA_VOWEL})[A-Za-z045?!|<>]\\?|\\)+[1-3]?",
    ),
)


def find_vowels(labels: Collection[str], source: object) -> set[str]:
    """The vowels and diphthongs among `labels`, in the first alphabet that classifies every label and has a vowel."""
    phones = [label for label in labels if not is_non_speech(label)]
    unclassified: dict[str, list[str]] = {}
    for alphabet in ALPHABETS:
        stripped = {label: alphabet.strip_diacritics(label) for label in phones}
        vowels = {label for label in phones if re.fullmatch(alphabet.vowel, stripped[label])}
        rest = [label for label in phones if label not in vowels]
        unclassified[alphabet.name] = [label for label in rest if not re.fullmatch(alphabet.consonant, stripped[label])]
        if vowels and not unclassified[alphabet.name]:
            return vowels
    name, unknown = min(unclassified.items(), key=lambda item: len(item[1]))
    if unknown:
        raise InputError(
            f"The labels {format_truncated_list(sorted(unknown), 20)} of {source} are neither vowels nor "
            f"consonants in {name}, the closest alphabet. List the vowels in --only, or exclude labels: "
            f"--only 'vowels,!{min(unknown)}'."
        )
    return set()


@lru_cache(4096)
def is_non_speech(label: str) -> bool:
    """Whether `label` is empty or is an aligner's symbol for a pause or a noise."""
    return not label or bool(NON_SPEECH.fullmatch(label))


@lru_cache(4096)
def split_stress(label: str) -> tuple[str, str]:
    """An ARPAbet vowel and its stress digit: `AA1` gives `AA` and `1`. Any other label gives itself and ``."""
    match = STRESSED_ARPABET_VOWEL.fullmatch(label)
    return (match[1], match[2]) if match else (label, "")
