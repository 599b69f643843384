"""Lower bounds on the work of a command, as programs: `baselines.py FUNCTION ARGUMENT...`. They write nothing."""

import sys
from pathlib import Path

import numpy as np

BLOCK_FRAMES = 256


def compute_ffts(scp, fft_size):
    """Read the audio, and take a float32 FFT of `fft_size` points for every 10 ms."""
    import soundfile

    frames = np.ones((BLOCK_FRAMES, int(fft_size)), np.float32)
    for line in Path(scp).read_text().splitlines():
        samples, rate = soundfile.read(line.split()[1], dtype="int16")
        for remaining_frames in range(100 * len(samples) // rate, 0, -BLOCK_FRAMES):
            np.fft.rfft(frames[:remaining_frames], norm="forward")


def multiply_matrices(archive, component_count, term_count, repeat_count, dtype):
    """Read the frames, and multiply `term_count` values of each by `component_count` rows, `repeat_count` times."""
    import h5py

    block = np.ones((int(term_count), BLOCK_FRAMES), dtype)
    matrix = np.ones((int(component_count), int(term_count)), dtype)
    with h5py.File(archive) as file:
        frames = file["frames"]
        row_count = sum(len(frames[start : start + 16384]) for start in range(0, len(frames), 16384))
    result = matrix @ block
    for _ in range(int(repeat_count) * row_count // BLOCK_FRAMES):
        np.matmul(matrix, block, out=result)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
