"""Train the network that fuses LPC poles with the bundled formant prior. Rebuild it whenever the prior changes.

usage: python -m training.formant_fusion DATA_DIRECTORY OUTPUT.npz

The smoother's result x solves A x = b, where A is tridiagonal. So the gradient of the loss L with respect to a
precision follows from one more solve, A adjoint = dL/dx.
"""

import sys
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import numpy as np
from scipy.linalg import solveh_banded

from speechtools.arrays import Floats
from speechtools.frontend.formants.assignment import DEFAULT_COSTS, FORMANT_COUNT
from speechtools.frontend.formants.ceilings import choose_ceilings
from speechtools.frontend.formants.fusion import LOG_SPREAD, LOG_STEP_PRECISION, MAX_OUTPUT, MIN_OUTPUT, OUTPUT_OFFSETS
from speechtools.frontend.formants.kalman import VarianceScales, smooth_poles
from speechtools.frontend.formants.measurements import MEASUREMENT_COUNT, collect_measurements
from speechtools.frontend.formants.prior import (
    LOG_SCALES,
    PRIOR_STEP_S,
    compute_prior,
    normalize_frequencies,
)
from speechtools.frontend.formants.selective_lpc import find_poles_around
from speechtools.networks.layers import Layer, initialize_layers
from speechtools.networks.optimization import Muon, sample_crops, train_layers
from speechtools.networks.weight_files import save_network
from training.augmentation import Augmenter
from training.formant_examples import Example, generate_examples, split_speakers
from training.formant_labels import RATE_HZ, label_corpus
from training.formant_prior import compute_laplace_gradients

EXAMPLE_COUNT, STEP_COUNT = 4000, 1400
HIDDEN_SIZES = 48, 48
# Both are low, so that the result on clean speech is the LPC measurement and not the prior.
SYNTHETIC_WEIGHT, EQUALIZED_FRACTION = 0.1, 0.05
CLEAN_WEIGHT, MAX_LOG_POLE_ERROR = 3, 0.1
OUTPUT_DECAY = 2e-5  # only the ratios of the precisions matter, so this fixes their level


def stack_examples(examples: Iterable[Example]) -> tuple[Floats, Floats]:
    """Inputs [frame, input] and targets [frame, label and weight, then values and is_present, formant]."""
    inputs, targets = [], []
    for spectra, labels, is_synthetic, is_degraded in examples:
        if spectra.strength.max() > 0.5:
            prior = compute_prior(spectra)
            ceilings = choose_ceilings(prior, spectra, PRIOR_STEP_S)
            analyses = find_poles_around(ceilings, spectra)
            measurements = collect_measurements(spectra, analyses, prior, ceilings, PRIOR_STEP_S, DEFAULT_COSTS)
            values, weights = labels[:, :FORMANT_COUNT]
            if is_synthetic:
                weights = SYNTHETIC_WEIGHT * weights
            elif not is_degraded:
                # Where the assigned pole is right, its smoothed value is the label.
                smoothed_hz = smooth_poles(measurements.pooled[0], spectra.strength, VarianceScales(1, 1))[0]
                poles = normalize_frequencies(smoothed_hz[:, :FORMANT_COUNT].T.copy())
                is_right = np.abs(poles - values) * LOG_SCALES[:FORMANT_COUNT, None] < MAX_LOG_POLE_ERROR
                values, weights = np.where(is_right, poles, values), np.where(is_right, CLEAN_WEIGHT, 1) * weights
            inputs.append(measurements.network_inputs)
            targets.append(
                np.array([values, weights, *measurements.values, *measurements.is_present], np.float32).transpose(
                    2, 0, 1
                )
            )
    return np.ascontiguousarray(np.concatenate(inputs)), np.ascontiguousarray(np.concatenate(targets))


def compute_output_gradient(outputs: Floats, targets: Floats) -> Floats:
    """All tracks of a batch are joined into one system, with zero precision on the steps between them."""
    frame_count, batch_size, _ = outputs.shape
    raw_outputs = outputs.T.reshape(len(OUTPUT_OFFSETS), -1).astype(np.float64)
    shifted = raw_outputs + OUTPUT_OFFSETS[:, None]
    rows = targets.transpose(2, 3, 1, 0).reshape(targets.shape[2], -1)
    (labels, weights), values, is_present = np.split(rows, [2, 5])
    exponentials = np.exp(np.clip(shifted, MIN_OUTPUT, MAX_OUTPUT))
    precisions, step_precisions = exponentials[:MEASUREMENT_COUNT] * is_present, exponentials[LOG_STEP_PRECISION]
    step_precisions[::frame_count] = 0
    system = [-step_precisions, precisions.sum(axis=0) + step_precisions + np.roll(step_precisions, -1)]
    smoothed = solveh_banded(system, (precisions * values).sum(axis=0))
    error_gradients, spread_gradients = compute_laplace_gradients(smoothed - labels, shifted[LOG_SPREAD], weights)
    adjoint = solveh_banded(system, error_gradients)

    gradients = OUTPUT_DECAY * raw_outputs
    gradients[:MEASUREMENT_COUNT] += adjoint * precisions * (values - smoothed)
    gradients[LOG_STEP_PRECISION] -= step_precisions * np.diff(adjoint, prepend=0) * np.diff(smoothed, prepend=0)
    gradients[LOG_SPREAD] += spread_gradients
    return np.ascontiguousarray(gradients.reshape(-1, batch_size, frame_count).T, np.float32)


def train_fusion(inputs: Floats, targets: Floats, rng: np.random.Generator) -> list[Layer]:
    layers = initialize_layers([inputs.shape[1], *HIDDEN_SIZES, len(OUTPUT_OFFSETS) * FORMANT_COUNT], rng)
    batches = sample_crops(inputs, targets, rng, crop_frames=64, context_frames=0, batch_size=32)
    train_layers(
        layers, batches, compute_output_gradient,
        step_count=STEP_COUNT, learning_rate=0.01, weight_decay=0.05, optimizer_class=Muon,
    )  # fmt: skip
    return layers


def main(data_directory: Path, output_path: Path) -> None:
    _, speakers = split_speakers(label_corpus(data_directory))
    augmenter = Augmenter.load(data_directory, RATE_HZ)
    examples = generate_examples(speakers, augmenter, np.random.default_rng(2), equalized_fraction=EQUALIZED_FRACTION)
    inputs, targets = stack_examples(islice(examples, EXAMPLE_COUNT))
    save_network(output_path, train_fusion(inputs, targets, np.random.default_rng(3)))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:])) if len(sys.argv) == 3 else sys.exit(__doc__)
