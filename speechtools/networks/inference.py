"""A trained network in the form that kernels run."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from speechtools.arrays import Integers
from speechtools.kernels import kernel, kernel_helper
from speechtools.kernels.matrix_product import PackedMatrix, allocate_product, copy_aligned, pack_matrix
from speechtools.kernels.signatures import Floats2D, Integers2D
from speechtools.kernels.vectors import WIDE_LANES
from speechtools.networks.layers import Layer, apply_layer, count_context_frames

BLOCK_FRAMES = 4096  # bounds the memory


class Network(NamedTuple):
    panels: Floats2D  # those of each layer's `PackedMatrix`, end to end
    layout: Integers2D  # [layer, input count or output count or tap count or dilation or stride or residual]
    max_channel_count: int
    context_frames: int
    output_stride: int


def pack_network(layers: Sequence[Layer]) -> Network:
    panels = [pack_matrix(layer.weights[:-1], layer.weights[-1]).panels.reshape(-1, WIDE_LANES) for layer in layers]
    layout = [
        (layer.input_count, layer.weights.shape[1], layer.tap_count, layer.dilation, layer.stride, layer.residual)
        for layer in layers
    ]
    return Network(
        copy_aligned(np.concatenate(panels)),
        np.array(layout, np.int64),
        max(layer.weights.shape[1] for layer in layers),
        count_context_frames(layers),
        math.prod(layer.stride for layer in layers),
    )


@kernel
def run_network(network: Network, inputs: Floats2D, mirror_edges: bool) -> Floats2D:
    """The output for every frame of one utterance that the layers' strides keep, [frames, outputs].

    The context beyond each end is the nearest frame, or with `mirror_edges` the utterance in reverse.
    """
    frame_count, context, stride = len(inputs), network.context_frames, network.output_stride
    outputs = np.empty((-(-frame_count // stride), network.layout[-1, 1]), np.float32)
    block_frames = min(BLOCK_FRAMES // stride * stride, frame_count)
    rows = np.empty(block_frames + 2 * context, np.int64)
    memories = (
        allocate_product(len(rows), network.max_channel_count),
        allocate_product(len(rows), network.max_channel_count),
    )
    for start in range(0, frame_count, max(block_frames, 1)):
        row_count = min(block_frames, frame_count - start) + 2 * context
        for index in range(row_count):
            frame = start - context + index
            if mirror_edges and not 0 <= frame < frame_count:
                frame = min(frame % (2 * frame_count), (-1 - frame) % (2 * frame_count))
            rows[index] = min(max(frame, 0), frame_count - 1)
        hidden, offset = inputs, 0
        for index in range(len(network.layout)):
            input_count, output_count, tap_count, dilation, layer_stride, is_residual = network.layout[index]
            shape = -(-output_count // WIDE_LANES), 1 + tap_count * input_count, WIDE_LANES
            matrix = PackedMatrix(np.reshape(network.panels[offset:], shape), output_count)
            starts, row_count = _locate_taps(rows, row_count, input_count, tap_count, dilation, layer_stride)
            is_hidden = index < len(network.layout) - 1
            hidden = apply_layer(np.ravel(hidden), starts, matrix, is_hidden, is_residual != 0, memories[index % 2])
            offset += shape[0] * shape[1]
        for index in range(row_count):
            for column in range(outputs.shape[1]):
                outputs[start // stride + index, column] = hidden[rows[index], column]
    return outputs


@kernel_helper
def _locate_taps(
    rows: Integers, frame_count: int, channel_count: int, tap_count: int, dilation: int, stride: int
) -> tuple[Integers, int]:
    """The `starts` of `apply_layer`, and the output's frame count. `rows` holds each frame's row, and is updated.

    Consecutive frames with the same inputs share a row, which saves most of the work on the repeated edge frames.
    """
    frame_count = -(-(frame_count - (tap_count - 1) * dilation) // stride)
    starts, row_count = np.empty((frame_count, tap_count), np.int64), 0
    for frame in range(frame_count):
        is_new = frame == 0
        for tap in range(tap_count):
            starts[row_count, tap] = rows[frame * stride + tap * dilation] * channel_count
            is_new |= starts[row_count, tap] != starts[max(row_count - 1, 0), tap]
        row_count += is_new
        rows[frame] = row_count - 1
    return starts[:row_count], frame_count
