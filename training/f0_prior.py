"""Train the network that gives `get-f0` its voicing probability and its prior over F0.

usage: python -m training.f0_prior DATA_DIRECTORY OUTPUT.npz
"""

import sys
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from speechtools.arrays import Floats
from speechtools.frontend.pitch import network_features
from speechtools.frontend.pitch.candidates import REFERENCE_F0_HZ, extract_band_signal, find_candidates
from speechtools.frontend.pitch.network_costs import VOICING_OUTPUT_COUNT
from speechtools.frontend.pitch.network_features import F0_BIN_COUNT, FEATURE_COUNT
from speechtools.networks.layers import Layer, count_context_frames, initialize_layers
from speechtools.networks.optimization import Muon, sample_crops, train_layers
from speechtools.networks.weight_files import save_network
from training.f0_examples import ExampleGenerator
from training.voice_simulation import FRAME_STEP_S, RATE_HZ, LabeledSpeech

ROW_COUNT = 3_600_000  # 20 hours
PADDING_ROWS = 12  # Each example's first and last rows are repeated, as they are at inference.
CHANNEL_COUNT, DILATIONS = 48, (1, 2, 4, 8, 16)
STEP_COUNT, BATCH_SIZE, CROP_ROWS = 12_000, 12, 200
F0_LOSS_WEIGHT = 0.5
# The target columns: the voicing of a row's two frames, their loss weights, and the F0 bin with its loss weight.
VOICING, VOICING_WEIGHTS, F0_BIN, F0_WEIGHT, TARGET_COUNT = slice(0, 2), slice(2, 4), 4, 5, 6


def encode_example(speech: LabeledSpeech) -> tuple[Floats, Floats]:
    """The inputs and targets of each pair of frames."""
    frame_count = len(speech.voicing) // 2 * 2 - 2
    voicing, log_f0, weights = (labels[1 : frame_count + 1].reshape(-1, 2) for labels in speech[1:])
    times = FRAME_STEP_S * np.arange(1, frame_count + 1)
    samples, plan = speech.samples.astype(np.float32), network_features.create_feature_plan(RATE_HZ)
    signal = extract_band_signal(samples, plan.band, True)
    candidates = find_candidates(signal, times, network_features.MIN_F0_HZ, network_features.MAX_F0_HZ)
    inputs = network_features.compute_network_features(samples, signal, candidates, times, plan)
    f0_weights = voicing * weights + 1e-9
    octaves = np.average(log_f0, 1, f0_weights) - np.log2(REFERENCE_F0_HZ)
    bins = (octaves - network_features.FIRST_BIN_OCTAVES) * network_features.BINS_PER_OCTAVE
    targets = np.column_stack([voicing, weights, np.clip(bins, 0, F0_BIN_COUNT - 1.001), f0_weights.mean(axis=1)])
    padding = (PADDING_ROWS, PADDING_ROWS), (0, 0)
    return np.pad(inputs, padding, "edge"), np.pad(targets, padding)


def build_training_set(generator: ExampleGenerator, row_count: int) -> tuple[Floats, Floats]:
    inputs, targets = np.empty((row_count, FEATURE_COUNT), np.float16), np.empty((row_count, TARGET_COUNT), np.float32)
    start = 0
    while start < row_count:
        example_inputs, example_targets = encode_example(generator.draw_example())
        stop = min(start + len(example_inputs), row_count)
        inputs[start:stop], targets[start:stop] = example_inputs[: stop - start], example_targets[: stop - start]
        start = stop
    return inputs, targets


def compute_loss_gradient(outputs: Floats, targets: Floats) -> Floats:
    """Binary cross-entropy of voicing, plus cross-entropy of F0 with the target split between two adjacent bins."""
    shape, outputs, targets = outputs.shape, outputs.reshape(-1, outputs.shape[-1]), targets.reshape(-1, TARGET_COUNT)
    voicing_logits, f0_logits = np.hsplit(outputs, [VOICING_OUTPUT_COUNT])
    voicing_gradient = (expit(np.maximum(voicing_logits, -20)) - targets[:, VOICING]) * targets[:, VOICING_WEIGHTS]
    f0_gradient = np.exp(np.maximum(f0_logits - f0_logits.max(axis=1, keepdims=True), -20))
    f0_gradient /= f0_gradient.sum(axis=1, keepdims=True)
    rows, (fractions, bins) = np.arange(len(outputs)), np.modf(targets[:, F0_BIN])
    f0_gradient[rows, bins.astype(int)] -= 1 - fractions
    f0_gradient[rows, bins.astype(int) + 1] -= fractions
    f0_gradient *= F0_LOSS_WEIGHT * targets[:, F0_WEIGHT, None]
    return np.hstack([voicing_gradient, f0_gradient]).reshape(shape)


def train_network(inputs: Floats, targets: Floats, rng: Generator, step_count: int) -> list[Layer]:
    sizes = [FEATURE_COUNT, *[CHANNEL_COUNT] * (len(DILATIONS) + 1), VOICING_OUTPUT_COUNT + F0_BIN_COUNT]
    layers = initialize_layers(sizes, rng, dilations=[0, *DILATIONS, 0], residual=True)
    batches = sample_crops(
        inputs, targets, rng, crop_frames=CROP_ROWS, context_frames=count_context_frames(layers), batch_size=BATCH_SIZE
    )
    train_layers(
        layers,
        batches,
        compute_loss_gradient,
        step_count=step_count,
        learning_rate=0.006,
        weight_decay=0.05,
        optimizer_class=Muon,
    )
    return layers


def main(data_directory: Path, output_path: Path) -> None:
    inputs, targets = build_training_set(ExampleGenerator(data_directory, np.random.default_rng(0)), ROW_COUNT)
    save_network(output_path, train_network(inputs, targets, np.random.default_rng(1), STEP_COUNT))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
