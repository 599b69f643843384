"""A stack of dilated 1-D convolutions over time, h'[t] = max(0, sum_k h[t + k d] W_k + b), with a linear last layer.

A multilayer perceptron is the case of one tap. Arrays are float32 and time-major, [frames, channels] or
[frames, batch, channels]. Convolutions are unpadded.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from speechtools.arrays import Floats, Integers
from speechtools.kernels import kernel, kernel_helper
from speechtools.kernels.matrix_product import PackedMatrix, allocate_product, multiply_windows, pack_matrix
from speechtools.kernels.signatures import Floats1D, Floats2D, Integers2D

OUTPUT_INIT_SCALE = 0.1
RESIDUAL_INIT_SCALE = 0.5


@dataclass(frozen=True)
class Layer:
    """`weights` is [tap_count * inputs + 1, outputs]: W_0, W_1, ... and then b. A residual layer adds its input.

    It computes every `stride`-th frame.
    """

    weights: Floats
    tap_count: int = 1
    dilation: int = 1
    residual: bool = False
    stride: int = 1

    @property
    def input_count(self) -> int:
        return (len(self.weights) - 1) // self.tap_count

    @property
    def context_frames(self) -> int:
        """The number of frames that the layer removes from each end of its input."""
        return self.tap_count // 2 * self.dilation

    def get_tap_slices(self, output_frames: int) -> list[tuple[slice, slice]]:
        """For each tap, its slice of the input frames and its slice of the rows of `weights`."""
        width = self.input_count
        starts = range(0, self.tap_count * self.dilation, self.dilation)
        return [
            (slice(start, start + output_frames * self.stride, self.stride), slice(tap * width, (tap + 1) * width))
            for tap, start in enumerate(starts)
        ]


def initialize_layers(
    sizes: Sequence[int], rng: np.random.Generator, *, dilations: Sequence[int] | None = None, residual: bool = False
) -> list[Layer]:
    """Random layers between the channel counts `sizes`.

    `dilations` has one entry per layer: 0 for one tap (the default), or the dilation of three taps. With `residual`,
    every hidden layer after the first that keeps the channel count is residual.
    """
    layers = []
    dilations = dilations or [0] * (len(sizes) - 1)
    for index, ((inputs, outputs), dilation) in enumerate(zip(pairwise(sizes), dilations, strict=True)):
        tap_count = 3 if dilation else 1
        is_last = index == len(sizes) - 2
        is_residual = residual and inputs == outputs and index > 0 and not is_last
        fan_in = tap_count * inputs
        weights = np.vstack([rng.normal(0, fan_in**-0.5, (fan_in, outputs)), np.zeros(outputs)])
        weights *= OUTPUT_INIT_SCALE if is_last else RESIDUAL_INIT_SCALE if is_residual else 1
        layers.append(Layer(weights.astype(np.float32), tap_count, max(dilation, 1), is_residual))
    return layers


def count_context_frames(layers: Sequence[Layer]) -> int:
    """The receptive field on each side of a frame."""
    context = 0
    for layer in reversed(layers):
        context = layer.context_frames + layer.stride * context
    return context


def forward(layers: Sequence[Layer], inputs: Floats) -> list[Floats]:
    """The input of each layer, then the output, which is shorter by `count_context_frames` at each end."""
    activations = [np.require(inputs, np.float32, ["C", "W"])]
    for layer in layers:
        hidden = activations[-1].reshape(*activations[-1].shape[:-1], layer.input_count)  # checks the width
        frame_count = -(-(len(hidden) - 2 * layer.context_frames) // layer.stride)
        offsets = np.arange(0, hidden.size, layer.input_count).reshape(hidden.shape[:-1])
        starts = np.column_stack([offsets[frames].ravel() for frames, _ in layer.get_tap_slices(frame_count)])
        matrix = pack_matrix(layer.weights[:-1], layer.weights[-1])
        result = _compute_layer_output(hidden.ravel(), starts, matrix, layer is not layers[-1], layer.residual)
        activations.append(result.reshape(frame_count, *hidden.shape[1:-1], matrix.column_count))
    return activations


@kernel
def _compute_layer_output(
    hidden: Floats1D, starts: Integers2D, matrix: PackedMatrix, is_hidden: bool, is_residual: bool
) -> Floats2D:
    return apply_layer(
        hidden, starts, matrix, is_hidden, is_residual, allocate_product(len(starts), matrix.column_count)
    )


@kernel_helper
def apply_layer(
    hidden: Floats, starts: Integers, matrix: PackedMatrix, is_hidden: bool, is_residual: bool, memory: Floats
) -> Floats:
    """[outputs, channels] in `memory`. `starts` is [outputs, taps]: the offset in `hidden` of each tap's frame."""
    result = multiply_windows(hidden, starts, matrix, memory)
    for row in range(len(result) if is_hidden else 0):
        center = hidden[starts[row, starts.shape[1] // 2] :]
        for channel in range(result.shape[1]):
            activation = np.float32(0) if result[row, channel] < 0 else result[row, channel]
            result[row, channel] = activation + center[channel] if is_residual else activation
    return result


def backward(layers: Sequence[Layer], activations: Sequence[Floats], output_gradient: Floats) -> list[Floats]:
    """The gradient of a loss with respect to each layer's `weights`, from its gradient with respect to the output."""
    gradients = [np.empty_like(layer.weights) for layer in layers]
    for index, layer in reversed(list(enumerate(layers))):
        hidden, frame_count = activations[index], len(output_gradient)
        center = slice(layer.context_frames, layer.context_frames + frame_count * layer.stride, layer.stride)
        delta = output_gradient
        if layer is not layers[-1]:
            delta = delta * (activations[index + 1] > (hidden[center] if layer.residual else 0))
        delta = _flatten_batch(delta)
        taps = layer.get_tap_slices(frame_count)
        for frames, rows in taps:
            np.matmul(_flatten_batch(hidden[frames]).T, delta, out=gradients[index][rows])
        gradients[index][-1] = np.ones(len(delta), delta.dtype) @ delta
        if index:
            input_gradient = np.zeros_like(hidden)
            for frames, rows in taps:
                input_gradient[frames] += (delta @ layer.weights[rows].T).reshape(frame_count, *hidden.shape[1:])
            if layer.residual:
                input_gradient[center] += output_gradient
            output_gradient = input_gradient
    return gradients


def subsample_layers(layers: Sequence[Layer], output_stride: int) -> list[Layer]:
    """Layers that compute only the frames on which every `output_stride`-th output depends. They share the weights."""
    subsampled, input_stride = [], 1
    for index, layer in enumerate(layers):
        stride = math.gcd(output_stride, *(later.context_frames and later.dilation for later in layers[index + 1 :]))
        dilation = max(1, layer.dilation // input_stride)
        subsampled.append(replace(layer, dilation=dilation, stride=stride // input_stride))
        input_stride = stride
    return subsampled


def _flatten_batch(values: Floats) -> Floats:
    return values.reshape(-1, values.shape[-1])
