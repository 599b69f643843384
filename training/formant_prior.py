"""Train the formant prior.

usage: python -m training.formant_prior DATA_DIRECTORY OUTPUT.npz
"""

import sys
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import numpy as np

from speechtools.arrays import Floats
from speechtools.frontend.formants.prior import LOG_SPREAD_OFFSET, compute_prior_inputs, design_prior_bands
from speechtools.networks.layers import Layer, count_context_frames, initialize_layers
from speechtools.networks.optimization import Muon, sample_crops, train_layers
from speechtools.networks.weight_files import save_network
from training.augmentation import Augmenter
from training.formant_examples import Example, generate_examples, split_speakers
from training.formant_labels import RATE_HZ, label_corpus

EXAMPLE_COUNT, STEP_COUNT = 28_000, 9000
EQUALIZED_FRACTION = 0.35
CHANNEL_COUNT, DILATIONS = 112, (0, 1, 3, 9, 0, 0)


def stack_examples(examples: Iterable[Example]) -> tuple[Floats, Floats]:
    """Inputs [frame pair, input] and targets [frame pair, frame of the pair, value or weight, output]."""
    inputs, targets = [], []
    for example in examples:
        bands = design_prior_bands(example.spectra.axis, example.spectra.band_edge_hz)
        inputs.append(compute_prior_inputs(example.spectra, bands).astype(np.float16))
        targets.append(example.targets.transpose(2, 0, 1).reshape(-1, 2, *example.targets.shape[:2]))
    return np.concatenate(inputs), np.concatenate(targets)


def compute_laplace_gradients(errors: Floats, log_spreads: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The gradients of a Laplacian negative log-likelihood with respect to the errors and the log spreads.

    The first is multiplied by sqrt(spread), so that frames with a large spread are still fitted.
    """
    magnitudes, spreads = np.sqrt(errors**2 + 2e-4), np.exp(np.clip(log_spreads, -5, 2))
    error_gradients = weights * errors / magnitudes * np.sqrt(0.2 / spreads)
    return error_gradients, 0.15 * weights * np.maximum(1 - magnitudes / spreads, -8)


def train_prior(inputs: Floats, targets: Floats, rng: np.random.Generator) -> list[Layer]:
    def compute_output_gradient(outputs: Floats, batch_targets: Floats) -> Floats:
        locations, log_spreads = np.moveaxis(outputs.reshape(batch_targets.shape), -2, 0)
        values, weights = np.moveaxis(batch_targets, -2, 0)
        gradients = compute_laplace_gradients(locations - values, log_spreads + LOG_SPREAD_OFFSET, weights)
        return np.stack(gradients, axis=-2).reshape(outputs.shape)

    sizes = [inputs.shape[1], *[CHANNEL_COUNT] * (len(DILATIONS) - 1), targets[0].size]
    layers = initialize_layers(sizes, rng, dilations=DILATIONS, residual=True)
    context_frames = count_context_frames(layers)
    batches = sample_crops(inputs, targets, rng, crop_frames=128, context_frames=context_frames, batch_size=16)
    train_layers(
        layers, batches, compute_output_gradient,
        step_count=STEP_COUNT, learning_rate=0.004, weight_decay=0.05, optimizer_class=Muon,
    )  # fmt: skip
    return layers


def main(data_directory: Path, output_path: Path) -> None:
    speakers, _ = split_speakers(label_corpus(data_directory))
    augmenter = Augmenter.load(data_directory, RATE_HZ)
    examples = generate_examples(speakers, augmenter, np.random.default_rng(0), equalized_fraction=EQUALIZED_FRACTION)
    inputs, targets = stack_examples(islice(examples, EXAMPLE_COUNT))
    save_network(output_path, train_prior(inputs, targets, np.random.default_rng(1)))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:])) if len(sys.argv) == 3 else sys.exit(__doc__)
