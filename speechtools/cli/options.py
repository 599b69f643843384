"""The arguments and options that commands share, so that each is declared and validated once."""

import functools
import inspect
import logging
import os
import re
import sys
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from speechtools.errors import InputError
from speechtools.keys import AUDIO_SUFFIXES, find_duplicates
from speechtools.limits import MAX_SHARDS
from speechtools.settings.base import Settings, format_bounds, format_flag

if TYPE_CHECKING:
    from speechtools.features import Shard

type Callback = Callable[..., Any]
type Decorator = Callable[[Callback], Callback]

INPUT_PATH = click.Path(allow_dash=True, readable=False)
KALDI_LIST_NAMES = "segments", "utt2spk"
REPLACED_FILES_KEY = "speechtools.replaced_files"  # in click's Context.meta: the outputs that already exist


class OutputPath(click.Path):
    """A file to write. It is validated before the work starts."""

    def __init__(self, *, binary: bool = False, dir_okay: bool = False) -> None:
        super().__init__(allow_dash=True, dir_okay=dir_okay, readable=False)
        self.binary = binary

    def check(self, target: str) -> None:
        if target == "-":
            if self.binary and sys.stdout.isatty():
                raise click.UsageError("The output is binary, and this is a terminal. Give -o FILE, or a pipe.")
        elif target.lower().endswith(AUDIO_SUFFIXES):
            raise click.UsageError(
                f"{target} is named like a recording, but the output is not audio. Choose another name."
            )
        elif not Path(target).parent.is_dir():
            raise InputError(f"Cannot write {target}: there is no directory {Path(target).parent}. Make it first.")
        elif not Path(target).exists() and not os.access(Path(target).parent, os.W_OK):
            raise InputError(f"Cannot write {target}: its directory is read-only. Write elsewhere.")


class Command(click.Command):
    """Ends its help with an example, and never overwrites one of its own inputs."""

    example = ""

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Example"):
            formatter.write("".join(f"  {line}\n" for line in self.example.splitlines()))

    def invoke(self, ctx: click.Context) -> Any:
        inputs: list[str] = []
        outputs: list[str] = []
        for parameter in self.params:
            value = ctx.params.get(parameter.name or "")
            if isinstance(parameter.type, OutputPath) and value is not None:
                parameter.type.check(value)
                outputs.append(value)
            elif isinstance(parameter.type, click.Path) and value is not None:
                inputs += value if isinstance(value, tuple) else [value]
        files = [name for name in outputs if name != "-" and not name.startswith("/dev/")]
        if duplicates := find_duplicates(os.path.realpath(name) for name in files):
            raise click.UsageError(f"{duplicates[0]} is named for two outputs. Give each its own name.", ctx)
        ctx.meta[REPLACED_FILES_KEY] = [Path(name) for name in files if Path(name).is_file()]
        for target in ctx.meta[REPLACED_FILES_KEY]:
            # These may be indirect inputs, through a directory or a list.
            if target.suffix.lower() in (".textgrid", ".scp", ".ark") and self.name != "export":
                raise click.UsageError(f"{target} may be an input, and would be lost. Choose another name.", ctx)
            kaldi_lists = [Path(name, target.name) for name in inputs if target.name in KALDI_LIST_NAMES]
            _check_not_an_input(target, [*inputs, *kaldi_lists])
        return super().invoke(ctx)


def _check_not_an_input(target: Path, inputs: Iterable[str | os.PathLike[str]]) -> None:
    if any(Path(name).is_file() and target.samefile(name) for name in inputs):
        raise click.UsageError(
            f"{target} is both an input and an output. Choose another name for the output.", click.get_current_context()
        )


def command(name: str, *, example: str) -> Callable[[Callback], click.Command]:
    """Declare a command. A test runs `example` in a directory with the files that docs/architecture.md lists."""

    def decorate(callback: Callback) -> click.Command:
        declared = quiet_option(click.command(name, cls=Command)(callback))
        declared.example = inspect.cleandoc(example)
        return declared

    return decorate


def _apply_quiet_flag(_: click.Context, __: click.Parameter, quiet: bool) -> None:
    if quiet:
        logging.getLogger("speechtools").setLevel(logging.WARNING)


def _parse_channel(_: click.Context, __: click.Parameter, text: str | None) -> int | dict[str, int] | None:
    if text is None:
        return None
    numbers = {}
    for item in text.split(","):
        speaker, _separator, number = (part.strip() for part in item.rpartition("="))
        if not re.fullmatch(r"0*[1-9]\d{0,3}", number) or speaker in numbers or (not speaker and "," in text):
            raise click.BadParameter(f"{text!r} is neither a number from 1 nor a list such as A=1,B=2.")
        numbers[unicodedata.normalize("NFC", speaker)] = int(number)
    return numbers.get("", numbers)


def _parse_shard(_: click.Context, __: click.Parameter, text: str | None) -> Shard | None:
    if text is None:
        return None
    parts = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text.strip())
    if not parts or not 1 <= int(parts[1]) <= int(parts[2]) <= MAX_SHARDS:
        raise click.BadParameter(f"{text!r} is not I/N with I from 1 to N, and N at most {MAX_SHARDS}.")
    from speechtools.features import Shard

    return Shard(int(parts[1]), int(parts[2]))


quiet_option = click.option(
    "-q",
    "--quiet",
    is_flag=True,
    expose_value=False,
    callback=_apply_quiet_flag,
    help="Print only warnings and errors.",
)
binary_output = click.option(
    "-o", "--output", type=OutputPath(binary=True), default="-", help="File to write; else standard output."
)
text_output = click.option(
    "-o", "--output", type=OutputPath(), default="-", help="File to write; else standard output."
)
embedding_model_option = click.option(
    "--model",
    type=INPUT_PATH,
    metavar="FILE",
    help="A WeSpeaker or 3D-Speaker .onnx file, or hf://OWNER/REPOSITORY/FILE; else WeSpeaker's ResNet34-LM is "
    "fetched.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Report as JSON.")
jobs_option = click.option(
    "-j", "--jobs", type=click.IntRange(1, 1024), metavar="N", help="Workers; else the cores that this process may use."
)
shard_option = click.option("--shard", metavar="I/N", callback=_parse_shard, help="Do part I of N, counting from 1.")
utt2spk_option = click.option(
    "--utt2spk", type=INPUT_PATH, help="Table of key and speaker; else the key's first directory."
)
tier_option = click.option("--tier", metavar="NAME", help="Tier of the TextGrids, by name or number.")
only_option = click.option(
    "--only", metavar="LABELS", help="Keep the tokens with these labels or keys, such as 'i,u', '*1' or 'vowels,!ER'."
)
channel_option = click.option(
    "--channel",
    metavar="N",
    callback=_parse_channel,
    help="Channel to read: 1 is left, 2 is right. A=1,B=2 gives one to each speaker of the TextGrid tiers.",
)
archives_argument = click.argument("archives", metavar="[ARCHIVE]...", nargs=-1, type=INPUT_PATH)


def compose_decorators(*decorators: Decorator) -> Decorator:
    """Several decorators as one, as if written from the top down."""
    return lambda callback: functools.reduce(lambda result, decorate: decorate(result), reversed(decorators), callback)


def settings_options(cls: type[Settings], name: str = "settings") -> Decorator:
    """An option for each field of `cls`, and --preset if it has any. The command gets them as one argument, `name`."""
    options: list[Decorator] = []
    if cls.PRESETS:
        options.append(
            click.option("--preset", metavar="|".join(cls.PRESETS), help="A named set of the options below.")
        )
    for declared in fields(cls):
        kind, metadata = (get_args(declared.type) or [declared.type])[0], declared.metadata
        notes = [format_bounds(metadata["bounds"])] if metadata["bounds"] else []
        if declared.default is not None and declared.default is not False:
            notes.insert(
                0, f"default: {declared.default:g}" if kind is float else f"default: {declared.default}".lower()
            )
        unit = "SECONDS" if metadata["unit"] == "s" else metadata["unit"].upper()
        text = metadata["help"] + "."
        text += f"  [{'; '.join(notes)}]" if notes else ""
        if kind is bool:
            flags = f"{format_flag(declared.name)}/{format_flag('no_' + declared.name)}"
            options.append(click.option(flags, declared.name, default=None, help=text))
        else:
            kind = click.Choice(metadata["choices"], case_sensitive=False) if metadata["choices"] else kind
            metavar = "|".join(metadata["choices"]) or unit or ("N" if kind is int else "NUMBER")
            options.append(
                click.option(format_flag(declared.name), declared.name, type=kind, metavar=metavar, help=text)
            )

    def decorate(callback: Callback) -> Callback:
        @functools.wraps(callback)
        def call_with_settings(**arguments: Any) -> Any:
            given = {f.name: value for f in fields(cls) if (value := arguments.pop(f.name)) is not None}
            settings = cls.from_preset(arguments.pop("preset") if cls.PRESETS else None, **given)
            return callback(**arguments, **{name: settings})

        return compose_decorators(*options)(call_with_settings)

    return decorate


def corpus_options(callback: Callback) -> Callback:
    """AUDIO... and the options that say how to read it. The command gets them as one argument, `corpus`."""
    forwarded = "segments", "tier", "only", "channel", "allow_pipes", "skip_bad", "shard"

    @functools.wraps(callback)
    def call_with_corpus(audio: tuple[str, ...], **arguments: Any) -> Any:
        from speechtools.workflows.corpus.sources import find_corpus

        corpus = find_corpus(*audio, **{name: arguments.pop(name) for name in forwarded})
        for target in click.get_current_context().meta[REPLACED_FILES_KEY]:
            _check_not_an_input(target, (r.source for r in corpus.all_recordings if r.source.endswith(target.name)))
        return callback(corpus=corpus, **arguments)

    return compose_decorators(
        click.argument("audio", nargs=-1, required=True, type=INPUT_PATH),
        click.option(
            "--segments",
            type=INPUT_PATH,
            help="Utterances, as a table of key, recording, start and end, a TextGrid or a directory of TextGrids.",
        ),
        tier_option,
        only_option,
        channel_option,
        click.option("--allow-pipes", is_flag=True, help="Run the shell commands in an .scp list."),
        click.option("--skip-bad", is_flag=True, help="Skip recordings that cannot be read, and record why."),
        shard_option,
    )(call_with_corpus)
