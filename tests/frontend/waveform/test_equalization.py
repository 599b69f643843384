import numpy as np
import pytest

from speechtools.frontend.waveform.equalization import apply_filter

NOISE = np.random.default_rng(0).normal(0, 0.05, 80_000).astype(np.float32)


@pytest.mark.parametrize("block_count", [1, 7, 100])
def test_filtering_has_no_delay_for_any_block_size(block_count):
    result = np.concatenate(list(apply_filter(np.array_split(NOISE[:200], block_count), NOISE[-9:])))
    np.testing.assert_allclose(result, np.convolve(NOISE[:200], NOISE[-9:], "same"), atol=1e-7)
