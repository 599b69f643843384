"""Atomic replacement of an output directory.

The directory's manifest has a first line of `shard<TAB>command`, and then a line for each file. A command replaces a
directory only if the manifest names it, none of its inputs is in it, and no file in it was added or modified.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from speechtools.errors import InputError, SettingError, format_truncated_list
from speechtools.features import Shard
from speechtools.io.filesystem.atomic_file import PathOrStdio, reserve_temporary_path

MANIFEST_NAME = ".written-by-speechtools"


@contextmanager
def create_atomic_directory(
    target: PathOrStdio, command: str, *, inputs: Iterable[PathOrStdio] = (), shard: Shard | None = None
) -> Iterator[Path]:
    """Yield an empty directory that replaces `target` if the block succeeds.

    `command` includes any option that changes the kind of output. `inputs` are the paths that it reads.
    """
    final, shard_name = Path(target).resolve(), str(shard or "")
    if target == "-":
        raise SettingError("The output is a directory, so it cannot go to standard output. Give -o DIRECTORY.")
    if not final.parent.is_dir():
        raise InputError(f"Cannot write {target}: there is no directory {Path(target).parent}. Make it first.")
    for source in inputs if final.exists() else ():
        if Path("/dev/stdin" if source == "-" else source).resolve().is_relative_to(final):
            raise SettingError(f"The output directory {target} holds the input {source}. Name a new directory.")
    _check_replaceable(target, command, shard_name)
    with reserve_temporary_path(final) as directory, reserve_temporary_path(final, is_backup=True) as backup:
        directory.mkdir()
        yield directory
        (directory / MANIFEST_NAME).write_text(
            "\n".join([f"{shard_name}\t{command}", *_list_files(directory)]), "utf-8"
        )
        os.sync()
        _check_replaceable(target, command, shard_name)  # files may have been added while the command ran
        if final.exists():
            final.rename(backup)
        directory.rename(final)


def prepare_member_path(directory: Path, name: str) -> Path:
    """The path `name` below `directory`, with its parents created.

    `directory` itself is never created, so a worker cannot bring it back after a signal handler has removed it.
    """
    if name.startswith("/") or ".." in name.split("/"):
        raise SettingError(
            f"{name!r} would be written outside the output directory. Give keys without `..` or a leading `/`."
        )
    for parent in reversed(Path(name).parents[:-1]):
        (directory / parent).mkdir(exist_ok=True)
    return directory / name


def _check_replaceable(target: PathOrStdio, command: str, shard_name: str) -> None:
    directory, manifest = Path(target), Path(target, MANIFEST_NAME)
    if not directory.exists():
        return
    if not directory.is_dir():
        raise InputError(f"{target} is not a directory. Name a new directory.")
    first_line, *written = manifest.read_text("utf-8", "replace").split("\n") if manifest.exists() else [""]
    earlier_shard, _, earlier_command = first_line.partition("\t")
    files = _list_files(directory)
    if unlisted := sorted(set(files).difference(written)):
        raise InputError(
            f"{target} holds {format_truncated_list(unlisted)}, which would be lost. Name a new directory."
        )
    if not files:
        return
    if earlier_command != command:
        writer = f"`{earlier_command}`" if earlier_command else "an unrecorded command"
        raise InputError(
            f"{target} holds the output of {writer}, which `{command}` would delete. "
            "Remove it, or name a new directory."
        )
    if earlier_shard != shard_name and shard_name:
        contents = f"shard {earlier_shard}" if earlier_shard else "a whole corpus"
        raise InputError(f"{target} holds {contents}. Give each shard its own directory.")
    written_time = manifest.stat().st_mtime
    if edited := [name for name in files if (directory / name).lstat().st_mtime > written_time]:
        raise InputError(
            f"{format_truncated_list(edited)} in {target} changed since `{command}` wrote them, and would be lost. "
            "Remove the directory, or name a new one."
        )


def _list_files(directory: Path) -> list[str]:
    """The relative paths of all files and symbolic links, except the manifest and Finder's metadata."""
    paths = (parent / name for parent, _, names in directory.walk() for name in names if name != ".DS_Store")
    return sorted(name for path in paths if (name := str(path.relative_to(directory))) != MANIFEST_NAME)
