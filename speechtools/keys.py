"""Keys, the names of utterances. They are text, and must round-trip through a tab-separated file."""

import unicodedata
from collections import Counter
from collections.abc import Container, Iterable

from speechtools.errors import InputError
from speechtools.limits import MAX_KEY_BYTES

# The formats of the last row cannot be decoded. They are listed so that such a file is reported, and not ignored.
AUDIO_SUFFIXES = (
    *(".wav", ".wave", ".rf64", ".w64", ".bwf", ".flac", ".ogg", ".oga", ".opus", ".mp3"),
    *(".sph", ".nist", ".wv1", ".wv2", ".aif", ".aiff", ".aifc", ".au", ".caf"),
    *(".m4a", ".aac", ".wma", ".amr"),
)


def normalize_key(text: str) -> str:
    """`text` with accents composed, since macOS decomposes those in file names and editors do not."""
    key = unicodedata.normalize("NFC", text).strip()
    if not key or any(unicodedata.category(c) in ("Cc", "Cs") for c in key if not key.isprintable()):
        raise InputError(
            f"{text!r} cannot be a key: it is empty, is not UTF-8, or holds a tab or line break. Rename it."
        )
    if len(key.encode()) > MAX_KEY_BYTES:
        raise InputError(f"The key {key[:40]!r}... is longer than {MAX_KEY_BYTES} bytes. Shorten it.")
    return key


def resolve_key(name: str, known: Container[str]) -> str:
    """The key that `name` stands for in a list that may give file names, as VoxCeleb's do."""
    return name.rpartition(".")[0] if name not in known and name.lower().endswith(AUDIO_SUFFIXES) else name


def get_tier_prefix(key: str) -> str:
    """RECORDING_TIER of a token's key, RECORDING_TIER_START."""
    return key.rpartition("_")[0]


def find_duplicates(keys: Iterable[str]) -> list[str]:
    return [key for key, count in Counter(keys).items() if count > 1]
