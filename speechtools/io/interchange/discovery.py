"""Finding other programs' feature files, and detecting their formats from their contents."""

import codecs
import logging
import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from speechtools.errors import InputError, format_truncated_list
from speechtools.features import Grid
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.io.filesystem.readers import get_display_name, get_file_size, open_input
from speechtools.io.filesystem.search import find_files
from speechtools.io.interchange import htk, npz, praat
from speechtools.io.interchange.embedding_table import read_embedding_table
from speechtools.io.interchange.feature_table import read_feature_blocks
from speechtools.io.interchange.frame_table import read_frame_table
from speechtools.io.interchange.matrix import ImportedMatrix
from speechtools.keys import AUDIO_SUFFIXES

# Only the first group that a directory has is read, so a README.txt or an ark's own index is ignored.
SUFFIX_GROUPS = (
    (".htk", ".mfc", ".mfcc", ".cep", ".fea", ".plp"),
    (".ark",),
    (".npz",),
    (".formant", ".formantgrid", ".pitchtier"),
    (".csv", ".tsv", ".arff"),
    (".npy",),
    (".txt",),
)


@dataclass(frozen=True)
class FeatureReader:
    """Praat's objects are sampled on `grid`. `names` is --names, and `known_keys` are the keys of --like."""

    grid: Grid = field(default_factory=Grid)
    names: Sequence[str] = ()
    known_keys: Collection[str] = ()
    embeddings: bool = False

    def read_sources(self, sources: Sequence[PathOrStdio]) -> Iterator[tuple[str, ImportedMatrix]]:
        """Yield each utterance in the files and directories `sources`, after the name of its file."""
        for key, path in (file for source in sources or ["-"] for file in _list_files(source)):
            yield from ((get_display_name(path), matrix) for matrix in self._read_file(path, key))

    def _read_file(self, path: str, key: str) -> Iterator[ImportedMatrix]:
        name, suffix = get_display_name(path), Path(path).suffix.lower()
        with open_input(path) as file:
            head = os.pread(file.fileno(), 2048, 0)
            file.seek(0)
            reopened = path if Path(path).is_file() else f"/dev/fd/{file.fileno()}"
            if head.startswith(b"\x89HDF") or suffix in AUDIO_SUFFIXES:
                raise InputError(
                    f"{name} is audio or HDF5, not a table or a Kaldi, HTK, NumPy or Praat file. Run extract-mfcc on "
                    "audio; an archive needs no import."
                )
            if head.startswith((b"PK\3\4", b"\x93NUMPY")):
                yield from npz.read_numpy_file(file, name, key)
            elif re.search(rb"oo(Text|Binary)File", head[:80].replace(b"\0", b"")):
                yield praat.read_tracks(file.read(), name, self._resolve_praat_key(key, path), self.grid)
            elif htk.detect_byte_order(head, get_file_size(file)):
                yield htk.read_htk(file.read(), name, key)
            elif suffix in (".scp", ".ark") or re.match(rb"\s*\S+\s+(\0B|\[(\s|\]))", head):
                from speechtools.io.interchange import kaldi

                yield from kaldi.read_scp_matrices(path) if suffix == ".scp" else kaldi.read_ark(file, name)
            elif b"\0" in head and not head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                raise InputError(f"{name} is truncated, or not a Kaldi, HTK, NumPy or Praat file. Convert it again.")
            elif self.embeddings:
                yield from read_embedding_table(reopened, name, key)
            elif suffix == ".pitchtier" and re.match(rb"\s*\d", head):
                blocks = read_feature_blocks(reopened, name, ())
                points = np.concatenate([block.parse_numbers(*range(block.dialect.width)) for block in blocks])
                yield praat.read_headerless_pitch_tier(points, name, self._resolve_praat_key(key, path), self.grid)
            else:
                yield from read_frame_table(reopened, name, key, self.names)

    @cached_property
    def _keys_by_praat_name(self) -> dict[str, list[str]]:
        """Each known key under its whole name and its base name, as Praat spells them."""
        keys: dict[str, list[str]] = {}
        for key in self.known_keys:
            for name in {key, key.rpartition("/")[2]}:
                keys.setdefault(_to_praat_name(name), []).append(key)
        return keys

    def _resolve_praat_key(self, key: str, path: str) -> str:
        """Return the known key of a file that Praat renamed or that is given without its directory, or else `key`."""
        if key in self.known_keys or not self.known_keys:
            return key
        parts = _to_praat_name(str(Path(path).absolute().with_suffix(""))).split("/")
        matches = next(filter(None, (self._keys_by_praat_name.get("/".join(parts[i:])) for i in range(len(parts)))), [])
        if len(matches) > 1:
            raise InputError(f"{path} may be any of {format_truncated_list(matches)}. Save it under its key's path.")
        return matches[0] if matches else key


def _list_files(source: PathOrStdio) -> list[tuple[str, str]]:
    """Return the key and path of each file. A FormantGrid supersedes the Formant from which it was made."""
    if re.match(r"(ark|scp)(,\w+)*:", os.fspath(source)) and not Path(source).exists():
        raise InputError(f"{source} is a Kaldi rspecifier. Give the file name alone, without ark: or scp:.")
    if not Path(source).is_dir():
        return [("stdin" if source == "-" else Path(source).stem, os.fspath(source))]
    if not (files := next(filter(None, (find_files(source, suffixes) for suffixes in SUFFIX_GROUPS)), [])):
        known = format_truncated_list((suffix for suffixes in SUFFIX_GROUPS for suffix in suffixes), 20)
        raise InputError(f"{source} holds no files that end in {known}. Name the files themselves.")
    grid_names = {_to_praat_name(key) for key, path in files if path.lower().endswith(".formantgrid")}
    superseded = {p: k for k, p in files if p.lower().endswith(".formant") and _to_praat_name(k) in grid_names}
    if superseded:
        message = f"Reading the FormantGrid, not the Formant, of {format_truncated_list(superseded.values())}."
        logging.getLogger("speechtools").info(message)
    original_keys = {_to_praat_name(key): key for key in superseded.values()}
    return [(original_keys.get(_to_praat_name(key), key), path) for key, path in files if path not in superseded]


def _to_praat_name(key: str) -> str:
    """Praat replaces spaces and punctuation in an object's name, and offers that name when it saves."""
    return re.sub(r"[^\w/+-]", "_", key)
