"""Sequential readers of samples: one for 16-bit WAV data, which needs no decoding, and libsndfile for the rest."""

import os
from functools import cache
from typing import Any

import numpy as np

from speechtools.arrays import Floats
from speechtools.io.audio.payload import Payload, PayloadReader, Pcm16Data

INT16_TO_FLOAT = np.float32(2**-15)


class DecodingError(Exception):
    """libsndfile cannot open or decode the data."""


class Pcm16Reader:
    """libsndfile takes 30 system calls to open a WAV file, which is longer than the analysis of a second of audio."""

    container, log, has_float_samples = "WAV", "", False

    def __init__(self, descriptor: int, data: Pcm16Data) -> None:
        self.rate, self.channels, self.length = data.rate, data.channels, data.size // (2 * data.channels)
        self._descriptor, self._position = descriptor, data.start

    def read(self, length: int) -> Floats:
        content = os.pread(self._descriptor, 2 * self.channels * length, self._position)
        self._position += len(content)
        block = np.ndarray((len(content) // (2 * self.channels), self.channels), "<i2", content).astype(np.float32)
        block *= INT16_TO_FLOAT
        return block

    def close(self) -> None:
        pass


class LibsndfileReader:
    def __init__(self, descriptor: int, payload: Payload | None) -> None:
        os.lseek(descriptor, 0, os.SEEK_SET)
        try:
            # libsndfile closes a descriptor that it cannot decode, so it gets a duplicate.
            self._sound = _define_sound_file()(PayloadReader(descriptor, payload) if payload else os.dup(descriptor))
        except RuntimeError as error:  # the base class of soundfile's errors
            raise DecodingError(str(error).rpartition(": ")[2].rstrip(".")) from error
        self.rate: int = self._sound.samplerate
        self.channels: int = self._sound.channels
        self.container: str = self._sound.format
        self.has_float_samples = self._sound.subtype in ("FLOAT", "DOUBLE")
        self.length: int = (payload and payload.sample_count) or self._sound.frames

    @property
    def log(self) -> str:
        return str(self._sound.extra_info)

    def read(self, length: int) -> Floats:
        try:
            if self._sound.subtype == "PCM_16":  # libsndfile's own conversion takes three times as long
                integers = np.empty((length, self.channels), np.int16)
                return integers[: self._sound.buffer_read_into(integers, "int16")] * INT16_TO_FLOAT
            block: Floats = self._sound.read(length, "float32", always_2d=True)
        except RuntimeError as error:
            raise DecodingError from error
        if not np.isfinite(block).all():
            raise FloatingPointError
        return block

    def close(self) -> None:
        self._sound.close()


@cache
def _define_sound_file() -> Any:
    import soundfile

    class SequentialSoundFile(soundfile.SoundFile):  # type: ignore[misc]
        def seekable(self) -> bool:
            """Else soundfile seeks after each read, which is slow in FLAC and resets the MP3 and Opus decoders."""
            return False

    return SequentialSoundFile
