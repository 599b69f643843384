"""Declaration of settings, from which their flags, help, range checks and signatures are derived."""

import math
import operator
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Self

from speechtools.errors import SettingError, suggest_closest

BOUND_OPERATORS = {"above": operator.gt, "at_least": operator.ge, "at_most": operator.le, "below": operator.lt}


def setting(default: Any, help: str, *, unit: str = "", choices: tuple[str, ...] = (), **bounds: float) -> Any:
    """A field of a `Settings` class. `bounds` are any of `above`, `at_least`, `at_most` and `below`."""
    return field(default=default, metadata={"help": help, "unit": unit, "choices": choices, "bounds": bounds})


def format_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def format_bounds(bounds: Mapping[str, float]) -> str:
    return " and ".join(f"{relation.replace('_', ' ')} {limit:g}" for relation, limit in bounds.items())


def format_command_line(command: str, options: Mapping[str, object]) -> str:
    """The shell command line for `options`. Those that are None are omitted."""
    words = [command]
    for name, value in options.items():
        if isinstance(value, bool):
            words.append(format_flag(name if value else f"no_{name}"))
        elif value is not None:
            words += [format_flag(name), f"{value:.12g}" if isinstance(value, float) else str(value)]
    return shlex.join(words)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of one algorithm. A preset is a named set of their values."""

    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = {}

    def __post_init__(self) -> None:
        for spec in fields(self):
            value, choices, bounds = getattr(self, spec.name), *map(spec.metadata.get, ("choices", "bounds"))
            if value is None:
                continue
            if choices and value not in choices:
                raise SettingError(f"{format_flag(spec.name)} is {value!r}. Choose one of {', '.join(choices)}.")
            if isinstance(value, float) and not math.isfinite(value):
                raise SettingError(f"{format_flag(spec.name)} is {value}. Give a finite number.")
            if bounds and not all(BOUND_OPERATORS[relation](value, limit) for relation, limit in bounds.items()):
                raise SettingError(f"{format_flag(spec.name)} is {value}. It must be {format_bounds(bounds)}.")
        self.check()

    def check(self) -> None:
        """Raise `SettingError` if the values contradict each other."""

    @classmethod
    def from_preset(cls, preset: str | None = None, **changes: Any) -> Self:
        if preset is not None and preset not in cls.PRESETS:
            presets = ", ".join(cls.PRESETS)
            raise SettingError(
                f"There is no preset {preset!r}; there are {presets}.{suggest_closest(preset, cls.PRESETS)}"
            )
        names = [spec.name for spec in fields(cls)]
        for name in set(changes).difference(names):
            raise SettingError(
                f"There is no option {name!r}; there are {', '.join(names)}.{suggest_closest(name, names)}"
            )
        return cls(**{**(cls.PRESETS[preset] if preset else {}), **changes})

    def to_dict(self, without: Iterable[str] = ()) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name not in without}

    def get_changes(self) -> dict[str, Any]:
        """The values that differ from the defaults."""
        return {f.name: getattr(self, f.name) for f in fields(self) if getattr(self, f.name) != f.default}


@dataclass(frozen=True, kw_only=True)
class FrameSettings(Settings):
    """The settings that all extractors share."""

    step: float = setting(0.01, "Time between frames", unit="s", at_least=0.001, at_most=0.1)
