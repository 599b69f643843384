"""export: an archive in the formats of other programs."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from speechtools.errors import InputError, SettingError, format_truncated_list
from speechtools.features import Utterance, make_missing_column_error
from speechtools.io.filesystem.atomic_directory import create_atomic_directory, prepare_member_path
from speechtools.io.filesystem.atomic_file import PathOrStdio, open_atomic_output
from speechtools.io.hdf5.archive_reader import Archive
from speechtools.io.interchange import htk, praat
from speechtools.io.interchange.frame_table import write_frame_table
from speechtools.io.interchange.npz import write_npz
from speechtools.workflows.progress import logger

CORPUS_SUFFIXES = {"csv": ".csv", "tsv": ".tsv", "npz": ".npz", "kaldi": ".ark"}
UTTERANCE_SUFFIXES = {"htk": ".htk", "formant": ".Formant", "formantgrid": ".FormantGrid", "pitchtier": ".PitchTier"}
"""The formats that hold one utterance in a file."""
FORMATS_BY_SUFFIX = {suffix.lower(): kind for kind, suffix in (CORPUS_SUFFIXES | UTTERANCE_SUFFIXES).items()}
FORMATS_BY_SUFFIX[".txt"] = "tsv"


def export_archive(
    archive: Archive, target: PathOrStdio, kind: str | None = None, *, scp: PathOrStdio | None = None
) -> None:
    """Write `archive` in the format `kind`, or else in the one that the name of `target` says. `scp` indexes an ark."""
    suffix = Path(target).suffix.lower()
    if not (kind := kind or ("tsv" if target == "-" else FORMATS_BY_SUFFIX.get(suffix))) or suffix == ".scp":
        suffixes = ", ".join(FORMATS_BY_SUFFIX)
        hint = "-o feats.ark --scp feats.scp" if suffix == ".scp" else f"--format, or end it in {suffixes}"
        raise SettingError(f"The name {target} does not say which format to write. Give {hint}.")
    if scp is not None and (kind != "kaldi" or target == "-" or Path(scp).resolve() == Path(target).resolve()):
        raise SettingError("--scp is the index of a Kaldi archive in another file. Give -o feats.ark.")
    if kind in UTTERANCE_SUFFIXES:
        _export_files(archive, target, kind, is_single_file=target == "-" or FORMATS_BY_SUFFIX.get(suffix) == kind)
    elif Path(target).is_dir():
        raise SettingError(f"{target} is a directory, but this format is one file. Name a file.")
    elif kind == "kaldi":
        _export_kaldi(archive, target, scp)
    else:
        with open_atomic_output(target) as file:
            if kind == "npz":
                write_npz(archive.to_stream(), file)
            else:
                _warn_of_empty_utterances(archive)
                write_frame_table(archive.to_stream(), file, "," if kind == "csv" else "\t")


def _warn_of_empty_utterances(archive: Archive) -> None:
    if empty_keys := [key for key, length in zip(archive, archive.get_lengths(), strict=True) if not length]:
        logger.warning(
            f"The utterances {format_truncated_list(empty_keys)} have no frames, so they have no rows in the table."
        )


def _export_kaldi(archive: Archive, target: PathOrStdio, scp: PathOrStdio | None) -> None:
    from speechtools.io.interchange.kaldi import encode_kaldi_key, write_ark

    if changed := [key for key in archive if encode_kaldi_key(key) != key]:
        logger.warning(
            f"Kaldi's keys hold no spaces, so {changed[0]!r} is written {encode_kaldi_key(changed[0])!r}, and so on."
        )
    with open_atomic_output(target) as file:
        offsets = write_ark(_iterate_with_gap_warning(archive.select_keys(sorted(archive, key=encode_kaldi_key))), file)
        if scp is not None:
            path = Path(target).absolute()
            with open_atomic_output(scp) as index:
                index.writelines(f"{key} {path}:{offset}\n".encode() for key, offset in offsets.items())


def _iterate_with_gap_warning(archive: Archive) -> Iterator[Utterance]:
    """Yield the utterances, with one warning if a frame index differs from its row index."""
    has_warned = False
    for utterance in archive.iterate_utterances():
        if not has_warned and len(index := utterance.frame_index) and index[-1] != len(index) - 1:
            has_warned = True
            logger.warning(f"This format holds no times. To have them back, use: import --like {archive.name}")
        yield utterance


def _export_files(archive: Archive, target: PathOrStdio, kind: str, *, is_single_file: bool) -> None:
    encode = _make_encoder(archive, kind)
    utterances = _iterate_with_gap_warning(archive) if kind == "htk" else archive.iterate_utterances()
    if is_single_file and len(archive) != 1:
        raise SettingError(
            f"{archive.name} has {len(archive)} utterances, but that file holds one. Give --format {kind} -o DIRECTORY."
        )
    if is_single_file:
        with open_atomic_output(target) as file:
            file.write(encode(next(utterances)))
        return
    if unsafe_keys := [key for key in archive if {"", ".", ".."} & set(key.split("/"))]:
        raise InputError(
            f"The keys {format_truncated_list(unsafe_keys)} cannot name files within {target}. Use another format."
        )
    with create_atomic_directory(target, f"export --format {kind}") as directory:
        for utterance in utterances:
            with prepare_member_path(directory, utterance.key + UTTERANCE_SUFFIXES[kind]).open("xb") as file:
                file.write(encode(utterance))


def _make_encoder(archive: Archive, kind: str) -> Callable[[Utterance], bytes]:
    names, grid = archive.columns, archive.header.grid
    if kind == "htk":
        return lambda utterance: htk.encode_htk(utterance.frames, names, grid.step)
    formant_count = max((int(name[1]) for name in names if re.fullmatch(r"F\d", name)), default=1)
    required = ["f0"] if kind == "pitchtier" else [f"F{i + 1}" for i in range(formant_count)]
    for name in required:
        if name not in names:
            raise make_missing_column_error(name, names, archive.name)
        signature = archive.header.columns[names.index(name)].signature
        if changed := {"normalize", "rescale"} & {command for command, _ in signature}:
            raise InputError(f"{name} in {archive.name} went through {min(changed)}. Give Praat the tracks in Hz.")
    if kind == "pitchtier":
        return lambda utterance: praat.encode_pitch_tier(utterance, grid, names.index("f0"))
    formant_columns = [(names.index(f), names.index(f"B{f[1]}") if f"B{f[1]}" in names else None) for f in required]
    encode = praat.encode_formant if kind == "formant" else praat.encode_formant_grid
    return lambda utterance: encode(utterance, grid, formant_columns)
