"""The resonances of an all-pole model, from autocorrelations.

Levinson's recursion gives A(z). It is split into real factors q_i = z^2 + u_i z + v_i, all at once, by the iteration
of Durand and Kerner:

    q_i += A / (product of the other factors)    modulo q_i

A factor with roots r exp(+-jw) is a resonance of frequency w and bandwidth -2 ln r. Every inner loop runs across
WIDTH models, so that it compiles to SIMD instructions; the arrays that hold such blocks are
flat, as [row * WIDTH + model], so that the compiler knows their strides.
"""

import numpy as np

from speechtools.arrays import Floats, Integers
from speechtools.kernels import kernel, kernel_helper
from speechtools.kernels.elementary import compute_arccos, compute_log
from speechtools.kernels.signatures import Floats1D, Floats3D, Floats4D
from speechtools.kernels.vectors import LANES

PAIR_COUNT = 6
DEGREE = 2 * PAIR_COUNT  # a model of order 11 gains a root at zero
WIDTH = 64  # models in a block. The costliest loop skips the unused ones, a vector of LANES at a time.
MAX_ATTEMPTS = 6
STEP_TOLERANCE = 0.01  # on the last iteration; convergence is quadratic, so the remaining error is much smaller
MIN_RADIUS = 0.2  # the bandwidth of a pole with a smaller radius exceeds the analysis band


@kernel_helper
def _run_levinson(lags: Floats, model_indices: Integers, a: Floats) -> None:
    """Fill `a` with the predictor polynomials of up to `WIDTH` models. Zero autocorrelation gives A(z) = 1."""
    r = np.empty((DEGREE + 1) * WIDTH, np.float32)
    error, reflection = np.empty(WIDTH, np.float32), np.empty(WIDTH, np.float32)
    for n in range(len(a)):
        a[n], r[n] = n < WIDTH, 0
    for n in range(len(model_indices)):
        for k in range(lags.shape[1]):
            r[k * WIDTH + n] = lags[model_indices[n], k]
    for n in range(WIDTH):
        error[n] = r[n]
    for m in range(1, lags.shape[1]):
        for n in range(WIDTH):
            reflection[n] = 0
        for k in range(m):
            coefficient, lag = a[k * WIDTH :], r[(m - k) * WIDTH :]
            for n in range(WIDTH):
                reflection[n] -= coefficient[n] * lag[n]
        for n in range(WIDTH):
            reflection[n] = reflection[n] / error[n] if abs(reflection[n]) < error[n] else np.float32(0)
            error[n] -= error[n] * reflection[n] * reflection[n]
        for k in range(m // 2 + 1):
            low, high = a[k * WIDTH :], a[(m - k) * WIDTH :]
            for n in range(WIDTH):
                x, y = low[n], high[n]
                low[n], high[n] = x + reflection[n] * y, y + reflection[n] * x


@kernel_helper
def _run_durand_kerner(a: Floats, model_count: int, attempt: int, q: Floats, step_sizes: Floats) -> None:
    """Fill `q` with the factors of `a`, as rows of u and then of v, and `step_sizes` with the last update's L1 norm."""
    zero, one = np.float32(0), np.float32(1)
    step, lane_count = np.zeros(2 * WIDTH, np.float32), model_count + LANES - 1 & -LANES
    # The initial roots lie on a circle that is rotated for each attempt. In odd attempts two of them are real.
    real_pair_count, rotation = attempt % 2, (0.5 + 0.38 * (attempt // 2)) % 1
    for i in range(PAIR_COUNT):
        initial_factor = (
            (0.0, -0.5)
            if i < real_pair_count
            else (-1.8 * np.cos(np.pi * (i - real_pair_count + rotation) / (PAIR_COUNT - real_pair_count)), 0.81)
        )
        for n in range(WIDTH):
            q[i * WIDTH + n], q[(PAIR_COUNT + i) * WIDTH + n] = initial_factor
    for _ in range(8 + 3 * attempt):
        for n in range(WIDTH):
            step_sizes[n] = 0
        for i in range(PAIR_COUNT):
            us, vs = q[i * WIDTH :], q[(PAIR_COUNT + i) * WIDTH :]
            for n in range(lane_count):
                u, v = us[n], vs[n]
                a1, a0 = zero, one  # A = a1 z + a0, modulo q_i
                for k in range(1, DEGREE + 1):
                    a1, a0 = a0 - u * a1, a[k * WIDTH + n] - v * a1
                p1, p0 = zero, one  # and likewise the product of the others
                for j in range(PAIR_COUNT):
                    d1, d0 = q[j * WIDTH + n] - u, q[(PAIR_COUNT + j) * WIDTH + n] - v + np.float32(j == i)
                    p1, p0 = p1 * (d0 - u * d1) + p0 * d1, p0 * d0 - v * p1 * d1
                norm = p0 * (p0 - u * p1) + v * p1 * p1
                du, dv = a1 * p0 - a0 * p1, a0 * (p0 - u * p1) + v * a1 * p1
                scale = one / max(abs(norm), np.float32(2) * (abs(du) + abs(dv)), np.float32(1e-30))  # steps <= 1/2
                scale = scale if norm > 0 else -scale
                step[n], step[WIDTH + n] = du * scale, dv * scale
            for n in range(WIDTH):
                us[n] += step[n]
                vs[n] += step[WIDTH + n]
                step_sizes[n] += abs(step[n]) + abs(step[WIDTH + n])


@kernel_helper
def _find_quadratic_factors(lags: Floats) -> Floats:
    """[model, cos w or r^2, pair], by ascending w. Non-resonant factors come last, with a cosine of -2."""
    factors = np.empty((len(lags), 2, PAIR_COUNT), np.float32)
    a, q = np.empty((DEGREE + 1) * WIDTH, np.float32), np.empty(DEGREE * WIDTH, np.float32)
    step_sizes, queue = np.empty(WIDTH, np.float32), np.empty(len(lags), np.int64)
    for n in range(len(queue)):
        queue[n] = n
    # Real roots in two different factors cannot leave the axis as a pair. Models that do not converge, about
    # 10%, are queued for a retry with other initial roots.
    for attempt in range(MAX_ATTEMPTS):
        retry_count = 0
        for first in range(0, len(queue), WIDTH):
            model_indices = queue[first : first + WIDTH]
            _run_levinson(lags, model_indices, a)
            _run_durand_kerner(a, len(model_indices), attempt, q, step_sizes)
            for n in range(PAIR_COUNT * WIDTH):
                radius_squared = q[PAIR_COUNT * WIDTH + n]
                cosine = np.float32(-0.5) * q[n] / np.sqrt(radius_squared)
                is_resonance = (radius_squared > np.float32(MIN_RADIUS**2)) & (radius_squared < 1) & (abs(cosine) < 1)
                q[n] = cosine if is_resonance else np.float32(-2)
            for last in range(PAIR_COUNT - 1, 0, -1):
                for i in range(last):
                    us, vs = q[i * WIDTH :], q[(PAIR_COUNT + i) * WIDTH :]
                    for n in range(WIDTH):
                        x, y, s, t = us[n], us[WIDTH + n], vs[n], vs[WIDTH + n]
                        us[n], us[WIDTH + n] = y if x < y else x, x if x < y else y
                        vs[n], vs[WIDTH + n] = t if x < y else s, s if x < y else t
            for n in range(len(model_indices)):
                model_index, is_silent = model_indices[n], a[WIDTH + n] == 0
                for i in range(PAIR_COUNT):
                    factors[model_index, 0, i] = np.float32(-2) if is_silent else q[i * WIDTH + n]
                    factors[model_index, 1, i] = q[(PAIR_COUNT + i) * WIDTH + n]
                queue[retry_count] = model_index
                retry_count += step_sizes[n] > STEP_TOLERANCE and not is_silent
        queue = queue[:retry_count]
    return factors


@kernel
def find_resonances(lags: Floats3D, ceilings_hz: Floats1D, band_edge_hz: float) -> Floats4D:
    """[frequency or bandwidth, pole, analysis, frame] in Hz below `band_edge_hz`, ascending and NaN-padded.

    `lags` is [frame, analysis, lag], with lags 0 to 11 or to 12. Analysis m spans 0 to `ceilings_hz[m]`.
    """
    frame_count, analysis_count, lag_count = lags.shape
    factors = _find_quadratic_factors(np.reshape(lags, (frame_count * analysis_count, lag_count)))
    poles = np.empty((2, PAIR_COUNT, analysis_count, frame_count), np.float32)
    for m in range(analysis_count):
        hertz_per_radian = ceilings_hz[m] / np.float32(np.pi)
        min_cosine = np.float32(np.cos(min(band_edge_hz / hertz_per_radian, np.pi)))
        for i in range(PAIR_COUNT):
            frequencies, bandwidths = poles[0, i, m], poles[1, i, m]
            for t in range(frame_count):
                frequencies[t], bandwidths[t] = (
                    factors[t * analysis_count + m, 0, i],
                    factors[t * analysis_count + m, 1, i],
                )
            for t in range(frame_count):
                scale = np.float32(np.nan) if frequencies[t] < min_cosine else hertz_per_radian
                frequencies[t], bandwidths[t] = (
                    scale * compute_arccos(frequencies[t]),
                    -scale * compute_log(bandwidths[t]),
                )
    return poles
