from dataclasses import replace

import numpy as np
import pytest

from speechtools.networks.inference import pack_network, run_network
from speechtools.networks.layers import backward, count_context_frames, forward, initialize_layers, subsample_layers
from speechtools.networks.optimization import AdamW, Muon, sample_crops, train_layers
from speechtools.networks.weight_files import load_network, save_network


def run_layers(layers, inputs, mirror_edges=False):
    return run_network(pack_network(layers), inputs, mirror_edges)


def compute_reference_output(layers, hidden):
    """The definition, in double precision."""
    for layer in layers:
        length = len(hidden) - 2 * layer.context_frames
        taps = [hidden[tap * layer.dilation :][: length : layer.stride] for tap in range(layer.tap_count)]
        output = np.concatenate(taps, axis=-1) @ layer.weights[:-1] + layer.weights[-1]
        hidden = (
            output if layer is layers[-1] else np.maximum(output, 0) + (taps[len(taps) // 2] if layer.residual else 0)
        )
    return hidden


def make_layers(dilations=(1, 2, 0)):
    return initialize_layers([3, 4, 4, 2], np.random.default_rng(0), dilations=dilations, residual=True)


@pytest.mark.parametrize(
    ("dilations", "shape", "stride"),
    [(None, (7, 3), 1), ((1, 2, 0), (12, 2, 3), 1), ((0, 1, 3), (12, 3), 1), ((1, 2, 4), (24, 2, 3), 4)],
)
def test_output_matches_the_definition_and_gradients_match_finite_differences(dilations, shape, stride):
    rng = np.random.default_rng(0)
    layers = [replace(layer, weights=layer.weights.astype(float) + 0.1) for layer in make_layers(dilations)]
    layers, inputs = subsample_layers(layers, stride), rng.normal(size=shape)
    activations = forward(layers, inputs)
    expected = compute_reference_output(layers, inputs)
    np.testing.assert_allclose(activations[-1], expected, atol=1e-5)
    output_gradient = rng.normal(size=activations[-1].shape)
    for layer, gradient in zip(layers, backward(layers, activations, output_gradient), strict=True):
        for index in np.ndindex(gradient.shape):
            layer.weights[index] += 1e-7
            loss_change = ((compute_reference_output(layers, inputs) - expected) * output_gradient).sum()
            layer.weights[index] -= 1e-7
            assert loss_change / 1e-7 == pytest.approx(gradient[index], abs=1e-5)


@pytest.mark.parametrize("frame_count", [1, 2, 5000])
@pytest.mark.parametrize("mode", ["edge", "symmetric"])
def test_blocked_inference_equals_one_padded_pass(frame_count, mode):
    layers, inputs = make_layers(), np.random.default_rng(0).standard_normal((frame_count, 3), np.float32)
    expected = forward(layers, np.pad(inputs, [(count_context_frames(layers),) * 2, (0, 0)], mode))[-1]
    np.testing.assert_allclose(run_layers(layers, inputs, mirror_edges=mode == "symmetric"), expected, atol=1e-6)


@pytest.mark.parametrize("dilations", [(1, 2, 4), (1, 3, 0)])
@pytest.mark.parametrize("frame_count", [1, 6, 9001])
def test_subsampled_layers_give_every_fourth_output(dilations, frame_count):
    layers, inputs = make_layers(dilations), np.random.default_rng(0).standard_normal((frame_count, 3), np.float32)
    actual = run_layers(subsample_layers(layers, 4), inputs)
    np.testing.assert_allclose(actual, run_layers(layers, inputs)[::4], atol=1e-6)


@pytest.mark.parametrize("optimizer_class", [AdamW, Muon])
def test_training_learns_a_function_of_neighboring_frames(optimizer_class):
    rng = np.random.default_rng(0)
    inputs = rng.standard_normal((2000, 1), np.float32)
    targets = np.abs(np.roll(inputs, 2) - inputs)
    layers = initialize_layers([1, 16, 1], rng, dilations=[2, 0])
    batches = sample_crops(inputs, targets, rng, crop_frames=16, context_frames=2, batch_size=4)
    train_layers(
        layers,
        batches,
        np.subtract,
        step_count=500,
        learning_rate=0.02,
        weight_decay=0.01,
        optimizer_class=optimizer_class,
    )
    assert np.abs(run_layers(layers, inputs) - targets).mean() < 0.05


def test_saved_network_gives_the_same_outputs_to_half_precision(tmp_path):
    layers, inputs = make_layers(), np.random.default_rng(0).standard_normal((30, 3), np.float32)
    save_network(tmp_path / "network.npz", layers)
    loaded = load_network(tmp_path / "network.npz")
    np.testing.assert_allclose(run_layers(loaded, inputs), run_layers(layers, inputs), atol=1e-3)
