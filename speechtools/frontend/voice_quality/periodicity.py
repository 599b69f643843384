"""Time-domain measures by waveform matching: the harmonics-to-noise ratio, glottal cycles, jitter and shimmer.

Kernels take positions and periods in samples. The signal is oversampled, so parabolic interpolation of lags suffices.
"""

import numpy as np

from speechtools.arrays import Floats, find_runs
from speechtools.frontend.framing import resample
from speechtools.kernels import kernel, kernel_helper
from speechtools.kernels.signatures import Doubles1D, Doubles2D, Floats1D

ANALYSIS_RATE_HZ = 32000
MIN_HNR_WINDOW_S = 1 / 75
MAX_HNR_DB = 60.0
LAG_SEARCH_RATIO = 1.25  # lags are searched within this factor of the tracked period
MIN_CYCLE_CORRELATION = 0.3
AMPLITUDE_HALF_WIDTH_PERIODS = 0.2
# Larger changes between consecutive cycles count as detection errors, as by default in Praat.
MAX_PERIOD_RATIO, MAX_AMPLITUDE_RATIO = 1.3, 1.6
MIN_CYCLE_PAIRS = 2


def measure_periodicity(
    samples: Floats, rate: int, times: Floats, f0_hz: Floats, step_s: float, window_s: float
) -> tuple[Floats, Floats, Floats]:
    """HNR in dB, and local jitter and shimmer in percent over `window_s`. All are NaN where `f0_hz` is NaN."""
    signal = np.ascontiguousarray(resample(samples, rate, ANALYSIS_RATE_HZ), np.float32)
    centers, periods = times * float(ANALYSIS_RATE_HZ), ANALYSIS_RATE_HZ / f0_hz.astype(np.float64)
    hnr_db, jitter, shimmer = np.full((3, len(times)), np.nan)
    is_voiced = np.isfinite(f0_hz)
    for run in find_runs(is_voiced.astype(np.int8)):
        if is_voiced[run.start]:
            correlation = _correlate_frames(signal, centers[run], periods[run], MIN_HNR_WINDOW_S * ANALYSIS_RATE_HZ)
            correlation = correlation.clip(1e-3, 1 - 10 ** (-MAX_HNR_DB / 10))
            hnr_db[run] = 10 * np.log10(correlation / (1 - correlation))
            marks, cycle_periods = find_cycles(signal, centers[run], periods[run], step_s * ANALYSIS_RATE_HZ)
            amplitudes = _measure_amplitudes(signal, marks, cycle_periods)
            window = centers[run], window_s * ANALYSIS_RATE_HZ
            jitter[run] = _compute_perturbation(cycle_periods, marks, MAX_PERIOD_RATIO, *window)
            shimmer[run] = _compute_perturbation(amplitudes, marks, MAX_AMPLITUDE_RATIO, *window)
    return hnr_db, jitter, shimmer


def find_cycles(signal: Floats, centers: Floats, periods: Floats, step: float) -> tuple[Floats, Floats]:
    """The marks of one voiced run's cycles, and the period from each to the next: NaN if their waveforms differ.

    Matching starts at the largest sample near the middle of the run and goes both ways.
    """
    middle = len(centers) // 2
    start = max(0, int(centers[middle] - periods[middle] / 2))
    cycle = signal[start : start + int(periods[middle]) + 1]
    anchor = float(start + np.abs(cycle - cycle.mean()).argmax())
    earlier, later = (_follow_cycles(signal, centers, periods, step, anchor, direction) for direction in (-1, 1))
    marks = np.r_[earlier[::-1, 0], anchor, later[:, 0]]
    is_match = np.r_[earlier[::-1, 1], later[:, 1]] > MIN_CYCLE_CORRELATION
    return marks[:-1], np.where(is_match, np.diff(marks), np.nan)


def _compute_perturbation(values: Floats, marks: Floats, max_ratio: float, centers: Floats, window: float) -> Floats:
    """100 mean |v[i] - v[i - 1]| / mean v, over the pairs of cycles that meet within `window` around each center."""
    previous, current = values[:-1], values[1:]
    is_valid = np.maximum(previous, current) < max_ratio * np.minimum(previous, current)
    terms = np.array([np.abs(current - previous), (current + previous) / 2])[:, is_valid]
    sums = np.cumulative_sum(terms, axis=1, include_initial=True)
    first, last = np.searchsorted(marks[1:][is_valid], [centers - window / 2, centers + window / 2])
    difference, total = sums[:, last] - sums[:, first]
    return np.divide(100 * difference, total, out=np.full(len(centers), np.nan), where=last - first >= MIN_CYCLE_PAIRS)


@kernel_helper
def _match_waveform(signal: Floats, start: int, length: int, period: float, direction: int) -> tuple[float, float]:
    """The lag near `period` at which `length` samples from `start` recur, and the correlation coefficient there.

    The correlation is NaN if the search leaves the signal, and 0 if it has no peak.
    """
    min_lag, max_lag = int(period / LAG_SEARCH_RATIO) - 1, int(period * LAG_SEARCH_RATIO) + 2
    if min(start, start + direction * max_lag) < 0 or max(start, start + direction * max_lag) + length > len(signal):
        return period, np.nan
    template = np.empty(length, np.float32)
    total = energy = 0.0
    for n in range(length):
        total += signal[start + n]
    for n in range(length):
        template[n] = signal[start + n] - total / length
        energy += np.float64(template[n]) ** 2
    # Lags are visited in the order of the samples, so that the sums over the shifted window can be updated.
    candidates = signal[start + (min_lag if direction > 0 else -max_lag) :]
    template_energy, template_mean = energy, np.float32(total / length)
    total = energy = 0.0
    for n in range(length - 1):
        total += candidates[n]
        energy += np.float64(candidates[n]) ** 2
    correlations = np.empty(max_lag - min_lag + 1)
    for shift in range(len(correlations)):
        shifted = candidates[shift : shift + length]
        total += shifted[-1]
        energy += np.float64(shifted[-1]) ** 2
        product = np.float32(0)
        for n in range(length):
            product += template[n] * (shifted[n] - template_mean)
        norm = np.sqrt(template_energy * max(energy - total * total / length, 0) + 1e-60)
        correlations[shift if direction > 0 else -1 - shift] = product / norm
        total -= shifted[0]
        energy -= np.float64(shifted[0]) ** 2
    best_lag, best_correlation = period, 0.0
    for index in range(1, len(correlations) - 1):
        before, peak, after = correlations[index - 1], correlations[index], correlations[index + 1]
        if before < peak >= after:
            offset = 0.5 * (after - before) / (2 * peak - before - after)
            height = peak + 0.25 * (after - before) * offset
            if height > best_correlation:
                best_lag, best_correlation = min_lag + index + offset, height
    return best_lag, best_correlation


@kernel
def _correlate_frames(signal: Floats1D, centers: Doubles1D, periods: Doubles1D, min_length: float) -> Doubles1D:
    """The correlation between two windows that are one period apart and together centered on each frame."""
    correlations = np.empty(len(centers))
    for frame in range(len(centers)):
        length = int(max(periods[frame], min_length))
        start = int(centers[frame] - (length + periods[frame]) / 2)
        correlations[frame] = _match_waveform(signal, start, length, periods[frame], 1)[1]
    return correlations


@kernel
def _follow_cycles(
    signal: Floats1D, centers: Doubles1D, periods: Doubles1D, step: float, mark: float, direction: int
) -> Doubles2D:
    """A row (mark, correlation with the cycle before) for each cycle from `mark` to one end of the run."""
    rows = np.empty((int(2 * len(centers) * step / min(periods)) + 2, 2))
    count = 0
    while count < len(rows):
        period = periods[min(max(round((mark - centers[0]) / step), 0), len(centers) - 1)]
        lag, correlation = _match_waveform(signal, round(mark - period / 2), round(period), period, direction)
        mark += direction * lag
        if np.isnan(correlation) or not centers[0] - step / 2 <= mark <= centers[-1] + step / 2:
            break
        rows[count, 0], rows[count, 1] = mark, correlation
        count += 1
    return rows[:count]


@kernel
def _measure_amplitudes(signal: Floats1D, marks: Doubles1D, periods: Doubles1D) -> Doubles1D:
    """The RMS under a Hann window at each mark, about the cycle's mean. NaN where the period is NaN."""
    amplitudes = np.full(len(marks), np.nan)
    for cycle in range(len(marks)):
        mark, period = marks[cycle], periods[cycle]
        if period / 2 <= mark < len(signal) - period / 2:
            mean = signal[int(mark - period / 2) : int(mark + period / 2)].mean()
            half_width = AMPLITUDE_HALF_WIDTH_PERIODS * period
            energy = window_energy = 0.0
            start = int(mark - half_width) + 1
            phasor, rotation = np.exp(1j * np.pi * (start - mark) / half_width), np.exp(1j * np.pi / half_width)
            for n in range(start, int(mark + half_width) + 1):
                weight = 1 + phasor.real
                phasor *= rotation
                energy += (weight * (signal[n] - mean)) ** 2
                window_energy += weight**2
            amplitudes[cycle] = np.sqrt(energy / window_energy)
    return amplitudes
