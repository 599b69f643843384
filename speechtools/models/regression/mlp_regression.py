"""An MLP that gives each formant a distribution p_b over bins that are evenly spaced in log frequency.

It is trained by cross-entropy against a narrow Gaussian around the true value. The prediction is the frequency F of
minimum expected cost, the sum of p_b cost(|F - F_b| / F_b). The cost is that relative error, or a constant if the
error is gross. Unlike the mean, this estimate does not fall between the modes of a bimodal distribution.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from speechtools.arrays import Floats
from speechtools.models.log_domain import MIN_EXPONENT
from speechtools.networks.layers import Layer, forward, initialize_layers
from speechtools.networks.optimization import train_layers

HIDDEN_SIZES = (256, 256, 256)
BIN_COUNT = 64
TARGET_SD_BINS = 0.7
TAIL_QUANTILE = 0.0005  # of the training values beyond each end of the bins
INPUT_CLIP_SD = 6.0
BATCH_SIZE, LEARNING_RATE, WEIGHT_DECAY = 512, 0.01, 0.3
GROSS_ERROR_THRESHOLD, GROSS_ERROR_COST = 0.2, 0.4
CANDIDATE_COUNT = 4 * BIN_COUNT


@dataclass(frozen=True)
class MlpRegression:
    """`center` and `scale` standardize the inputs. `bins` is [formants, bins], in Hz."""

    center: Floats
    scale: Floats
    layers: list[Layer]
    bins: Floats

    def standardize_inputs(self, inputs: Floats) -> Floats:
        standardized = (inputs - self.center) / self.scale
        return np.clip(standardized, -INPUT_CLIP_SD, INPUT_CLIP_SD, out=standardized)

    def compute_logits(self, inputs: Floats) -> Floats:
        return forward(self.layers, self.standardize_inputs(inputs))[-1]

    def compute_probabilities(self, logits: Floats) -> Floats:
        """[frames, formants, bins]"""
        return _compute_softmax(logits.reshape(len(logits), *self.bins.shape))

    def decode_logits(self, logits: Floats) -> tuple[Floats, Floats]:
        """The predictions and their standard deviations, each [frames, formants]."""
        candidates, costs = self._cost_table
        probabilities = self.compute_probabilities(logits).transpose(1, 0, 2)
        frequencies_hz = np.take_along_axis(candidates, (probabilities @ costs).argmin(axis=2), axis=1)
        variances = np.vecdot(probabilities, (self.bins[:, None] - frequencies_hz[..., None]) ** 2)
        return frequencies_hz.T, np.sqrt(variances).T

    @cached_property
    def _cost_table(self) -> tuple[Floats, Floats]:
        """The candidate frequencies, and the mean cost of each over each bin."""
        candidates = np.geomspace(self.bins[:, 0], self.bins[:, -1], CANDIDATE_COUNT, axis=1)
        sub_bin_ratios = (self.bins[:, 1:2] / self.bins[:, :1]) ** np.linspace(-0.45, 0.45, 10)
        errors = np.abs(candidates[:, None, None] / (self.bins[:, :, None] * sub_bin_ratios[:, None])[..., None] - 1)
        return candidates.astype("f4"), np.where(errors > GROSS_ERROR_THRESHOLD, GROSS_ERROR_COST, errors).mean(
            axis=2
        ).astype("f4")


def train_mlp_regression(
    pools: Iterable[tuple[Floats, Floats]], example_count: int, rng: np.random.Generator
) -> MlpRegression:
    """Train on the first `example_count` rows of pools of (inputs, formants). NaN targets are masked."""
    pools = iter(pools)
    first_pool = next(pools)
    predictor, step_count = _initialize_predictor(*first_pool, rng), -(-example_count // BATCH_SIZE)
    batches = (
        (predictor.standardize_inputs(inputs[rows]), formants[rows])
        for inputs, formants in chain([first_pool], pools)
        for rows in np.array_split(rng.permutation(len(inputs)), -(-len(inputs) // BATCH_SIZE))
    )

    def compute_output_gradient(logits: Floats, formants: Floats) -> Floats:
        gradient = predictor.compute_probabilities(logits) - _compute_soft_targets(formants, predictor.bins)
        gradient[np.isnan(formants)] = 0
        return gradient.reshape(len(gradient), -1)

    train_layers(
        predictor.layers,
        batches,
        compute_output_gradient,
        step_count=step_count,
        learning_rate=LEARNING_RATE,
        weight_decay=WEIGHT_DECAY,
    )
    return predictor


def _initialize_predictor(inputs: Floats, formants: Floats, rng: np.random.Generator) -> MlpRegression:
    low, high = np.nanquantile(formants, [TAIL_QUANTILE, 1 - TAIL_QUANTILE], axis=0)
    bins = np.geomspace(0.97 * low, 1.03 * high, BIN_COUNT, axis=1).astype(np.float32)
    layers = initialize_layers([inputs.shape[1], *HIDDEN_SIZES, bins.size], rng)
    return MlpRegression(inputs.mean(axis=0), np.maximum(inputs.std(axis=0), 1e-3), layers, bins)


def _compute_soft_targets(formants: Floats, bins: Floats) -> Floats:
    bin_positions = np.log(formants / bins[:, 0]) / np.log(bins[:, 1] / bins[:, 0])
    return _compute_softmax(
        (np.arange(bins.shape[1], dtype=np.float32) - bin_positions[..., None]) ** 2 * (-0.5 / TARGET_SD_BINS**2)
    )


def _compute_softmax(logits: Floats) -> Floats:
    result = logits - logits.max(axis=-1, keepdims=True)
    np.exp(np.maximum(result, MIN_EXPONENT / 2, out=result), out=result)
    result *= 1 / np.einsum("...b->...", result)[..., None]
    return result
