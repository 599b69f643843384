"""HDF5's Fletcher-32 checksum, in a form that vectorizes.

For big-endian 16-bit words w_0 .. w_n-1, the low half is sum w_i and the high half is sum (n - i) w_i. Both are taken
modulo 65535 into the range 1..65535, except that data of all zeros gives 0.
"""

from typing import Annotated

import numpy as np

from speechtools.arrays import Integers
from speechtools.kernels import kernel

MODULUS = 65535
LANE_COUNT = 2080  # not a power of two, so that the rows of a block do not compete for cache sets
BLOCK_ROWS = 8
BLOCK_WORDS = BLOCK_ROWS * LANE_COUNT


@kernel
def compute_fletcher32(words: Annotated[Integers, np.uint16, 1]) -> int:
    """The checksum of an even number of bytes, viewed as little-endian `words`. Over 1.4 MiB would overflow a lane.

    The words are rows of `LANE_COUNT`, padded with zeros, and each lane has the checksum's two sums of its own.
    """
    sums, weighted_sums = np.zeros(LANE_COUNT, np.uint32), np.zeros(LANE_COUNT, np.uint32)
    padding = -len(words) % BLOCK_WORDS
    for start in range(0, len(words), BLOCK_WORDS):
        block = words[start:]
        if len(block) < BLOCK_WORDS:
            remainder, block = block, np.zeros(BLOCK_WORDS, np.uint16)
            for index in range(len(remainder)):
                block[index] = remainder[index]
        for lane in range(LANE_COUNT):
            lane_sum, weighted_sum = sums[lane], weighted_sums[lane]
            for row in range(BLOCK_ROWS):
                lane_sum = np.uint32(lane_sum + block[row * LANE_COUNT + lane])
                weighted_sum = np.uint32(weighted_sum + lane_sum)
            sums[lane], weighted_sums[lane] = lane_sum, weighted_sum
    total = weighted_total = 0
    for lane in range(LANE_COUNT):
        total += int(np.int64(sums[lane]))
        weighted_total += int(LANE_COUNT * np.int64(weighted_sums[lane]) - (lane + padding) * np.int64(sums[lane]))
    if not total:
        return 0
    # Modulo 65535, swapping the bytes of a word multiplies it by 256.
    low, high = (total % MODULUS * 256 - 1) % MODULUS + 1, (weighted_total % MODULUS * 256 - 1) % MODULUS + 1
    return high << 16 | low
