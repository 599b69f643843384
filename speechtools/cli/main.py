"""The `speechtools` program: command lookup, process set-up and error reporting."""

import ctypes
import gc
import importlib
import logging
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import click

from speechtools import __version__
from speechtools.cli.options import quiet_option
from speechtools.errors import InputError, SettingError, suggest_closest
from speechtools.io.filesystem.atomic_file import remove_partial_outputs

# Section of --help -> module in this package -> its commands.
SECTIONS = {
    "Extraction": {
        "extraction": "extract-mfcc get-f0 track-formants detect-speech extract-voice-quality extract-spectral-moments "
        "extract-embeddings"
    },
    "Archives": {"archives": "paste select add-deltas normalize rescale merge info", "exchange": "export import"},
    "Training": {"training": "train-gmm train-vq start-gmm accumulate-gmm update-gmm"},
    "Phonetics": {"phonetics": "measure plot"},
    "Prediction": {"prediction": "predict-formants train-predictor formant-error spectra"},
    "Verification": {"verification": "train-backend enroll verify"},
    "Scores": {"scores": "norm-scores calibrate det"},
    "Forensics": {"forensics": "compare"},
    "Classification": {"classification": "fratio-select train-hmm train-lda classify holdout"},
    "Audio": {"audio": "synthesize add-noise denoise equalize"},
}
COMMAND_MODULES = {
    name: module for modules in SECTIONS.values() for module, names in modules.items() for name in names.split()
}
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


class LazyCommandGroup(click.Group):
    """Loads a command's module on demand."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMAND_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMAND_MODULES:
            return None
        module = importlib.import_module(f"speechtools.cli.{COMMAND_MODULES[cmd_name]}")
        return next(c for c in vars(module).values() if isinstance(c, click.Command) and c.name == cmd_name)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMAND_MODULES and not ctx.resilient_parsing:
            raise click.UsageError(f"There is no command {args[0]!r}.{suggest_closest(args[0], COMMAND_MODULES)}", ctx)
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMAND_MODULES))
        for title, modules in SECTIONS.items():
            commands = [self.get_command(ctx, name) for names in modules.values() for name in names.split()]
            with formatter.section(title):
                formatter.write_dl([(f"{c.name:{width}}", c.get_short_help_str(100)) for c in commands if c])


@click.group(
    "speechtools",
    cls=LazyCommandGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Each command's --help ends with an example.",
)
@click.version_option(__version__, message="%(prog)s %(version)s")
@quiet_option
def program() -> None:
    """Speech analysis on HDF5 feature archives. Commands read files or a pipe, and write to -o or a pipe."""


def main() -> NoReturn:
    _configure_process()
    for stream, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, stream) is None:  # closed, as by 2>&-
            setattr(sys, stream, Path(os.devnull).open(mode))  # noqa: SIM115
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _terminate_by_signal)
    logging.basicConfig(format="%(message)s", level=logging.ERROR)
    logging.getLogger("speechtools").setLevel(logging.INFO)
    if instruction := os.environ.get("_SPEECHTOOLS_COMPLETE"):
        from click.shell_completion import shell_complete

        _exit_process(shell_complete(program, {}, "speechtools", "_SPEECHTOOLS_COMPLETE", instruction))
    try:
        with program.make_context("speechtools", sys.argv[1:]) as context:
            program.invoke(context)
        sys.stdout.flush()
    except click.exceptions.Exit as request:
        _exit_process(request.exit_code)
    except click.exceptions.NoArgsIsHelpError as error:
        _exit_process(2, error.format_message())
    except click.UsageError as error:
        _exit_with_error(
            2, f"{error.format_message()} See `{error.ctx.command_path if error.ctx else 'speechtools'} --help`."
        )
    except InputError as error:
        _exit_with_error(2 if isinstance(error, SettingError) else 1, str(error))
    except BrokenPipeError:
        _terminate_by_signal(signal.SIGPIPE)
    except OSError as error:
        _exit_with_error(
            1, f"{error.filename or 'A file'} cannot be used: {error.strerror or error}. Check it and the disk."
        )
    except MemoryError:
        _exit_with_error(1, "There is not enough memory. Allow more, or give fewer --jobs.")
    _exit_process(0)


def _configure_process() -> None:
    # Before numpy loads: --jobs is the only source of parallelism.
    for library in "OMP", "OPENBLAS", "MKL":
        os.environ[f"{library}_NUM_THREADS"] = "1"
    os.environ["VECLIB_MAXIMUM_THREADS"] = "1"
    # Imports create many objects and no garbage, so the default threshold only slows start-up.
    gc.set_threshold(500_000)
    # glibc would return each recording's arrays to the kernel, and fault them in again for the next.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_TRIM_THRESHOLD, 64 << 20)
        mallopt(M_MMAP_THRESHOLD, 32 << 20)


def _exit_with_error(status: int, message: str) -> NoReturn:
    _exit_process(status, "Error: " + " ".join(message.splitlines()))


def _exit_process(status: int, message: str = "") -> NoReturn:
    remove_partial_outputs()
    if status:
        with suppress(OSError):  # After a failed write, the flush at exit would fail again and change the status.
            sys.stdout.close()
    if message:
        print(message, file=sys.stderr, flush=True)
    gc.freeze()  # skips the final collection
    sys.exit(status)


def _terminate_by_signal(number: int, _: object = None) -> NoReturn:
    """Remove partial outputs, then take the default action of signal `number`, as shells and make expect."""
    remove_partial_outputs()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)
