"""Writing WAV files into an output directory."""

from collections.abc import Iterable
from pathlib import Path

import soundfile

from speechtools.arrays import Floats
from speechtools.errors import ResourceError
from speechtools.io.filesystem.atomic_directory import prepare_member_path

MAX_WAV_DATA_BYTES = (1 << 32) - 1024


def choose_wav_container(data_size: int) -> str:
    """A WAV header cannot declare over 4 GiB, and RF64 is the extension that can."""
    return "WAV" if data_size <= MAX_WAV_DATA_BYTES else "RF64"


def write_audio(
    directory: Path, name: str, blocks: Iterable[Floats], rate: int, subtype: str, container: str = "WAV"
) -> None:
    """Write a mono file at the relative path `name`. `subtype` is one of libsndfile's, such as PCM_16."""
    path = prepare_member_path(directory, name)
    try:
        with soundfile.SoundFile(path, "x", rate, 1, subtype, format=container) as sound:
            for block in blocks:
                sound.write(block)
    except (soundfile.LibsndfileError, AssertionError) as error:  # soundfile asserts that a write was complete
        raise ResourceError(
            f"Cannot write {name} in {directory.parent}. Free disk space or write elsewhere."
        ) from error
