"""Errors that the user can fix. Each is one line: the input, the cause and the remedy."""

from collections.abc import Iterable


class InputError(Exception):
    """An input cannot be used."""


class SettingError(InputError):
    """A setting is out of range, or conflicts with another."""


class MixedCorpusError(InputError):
    """The recordings are incompatible with each other. Each is valid by itself, so --skip-bad skips none."""


class ResourceError(InputError):
    """Disk space, memory or another resource ran out. The input is valid, so --skip-bad does not skip it."""


def format_truncated_list(names: Iterable[object], limit: int = 4) -> str:
    """`'a', 'b' and 7 more`, for a message."""
    items = list(names)
    shown = ", ".join(repr(str(item)) for item in items[:limit])
    return f"{shown} and {len(items) - limit} more" if len(items) > limit else shown


def suggest_closest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest known name, or nothing if none is close."""
    from difflib import get_close_matches

    names = {name.casefold(): name for name in known}
    return "".join(f" Did you mean {names[match]!r}?" for match in get_close_matches(word.casefold(), names, n=1))
