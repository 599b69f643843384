import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from speechtools.frontend.transforms.context_window import ContextWindow


@given(st.integers(1, 399), st.floats(-3, 3))
def test_context_ignores_gain_and_stops_at_gaps(cut, gain):
    frames = np.random.default_rng(0).normal(12, 1, (400, 14)).astype("f4")
    rows = np.arange(400)
    louder = frames + np.float32([23 * gain, *[0] * 12, 2 * gain])
    apart = [
        ContextWindow(part, rows[: len(part)]).compute_inputs(rows[: len(part)]) for part in np.split(frames, [cut])
    ]
    np.testing.assert_allclose(
        ContextWindow(louder, rows + (rows >= cut)).compute_inputs(rows), np.vstack(apart), atol=1e-4
    )
