"""Training by AdamW (Loshchilov and Hutter 2019) or Muon (Jordan et al. 2024), with linear warm-up and decay."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from speechtools.arrays import Floats
from speechtools.networks.layers import Layer, backward, forward

BETA1, BETA2 = 0.9, 0.99
EPSILON = 1e-6
NEWTON_SCHULZ_COEFFICIENTS, NEWTON_SCHULZ_ITERATIONS = (3.4445, -4.7750, 2.0315), 4
MUON_UPDATE_RMS = 0.2  # about that of AdamW, so that the two can share a learning rate


class AdamW:
    """Updates the weights of `layers` in place. Gradients are sums over the batch, so that `EPSILON` is negligible."""

    def __init__(self, layers: Sequence[Layer], weight_decay: float) -> None:
        self.weights, self.weight_decay, self.step_count = [layer.weights for layer in layers], weight_decay, 0
        self.moments = [np.zeros((2, *weights.shape), np.float32) for weights in self.weights]

    def apply_gradients(self, gradients: Sequence[Floats], learning_rate: float) -> None:
        self.step_count += 1
        bias_correction = (1 - BETA2**self.step_count) ** 0.5 / (1 - BETA1**self.step_count)
        for weights, gradient, (mean, square) in zip(self.weights, gradients, self.moments, strict=True):
            gradient += 1e-12  # keeps the moments of an inactive unit from decaying into slow denormals
            mean += (1 - BETA1) * (gradient - mean)
            square += (1 - BETA2) * (gradient * gradient - square)
            weights *= 1 - learning_rate * self.weight_decay
            weights -= learning_rate * bias_correction * mean / (np.sqrt(square) + EPSILON)


class Muon:
    """Orthogonalized Nesterov momentum for the hidden weight matrices, and AdamW for the biases and the last layer."""

    def __init__(self, layers: Sequence[Layer], weight_decay: float) -> None:
        self.matrices, self.weight_decay = [layer.weights[:-1] for layer in layers[:-1]], weight_decay
        self.momenta = [np.zeros_like(matrix) for matrix in self.matrices]
        self.adam = AdamW([*(Layer(layer.weights[-1:]) for layer in layers[:-1]), layers[-1]], weight_decay)

    def apply_gradients(self, gradients: Sequence[Floats], learning_rate: float) -> None:
        for matrix, gradient, momentum in zip(self.matrices, gradients[:-1], self.momenta, strict=True):
            momentum *= BETA1
            momentum += gradient[:-1] + 1e-12
            update = _orthogonalize_matrix(gradient[:-1] + BETA1 * momentum)
            matrix *= 1 - learning_rate * self.weight_decay
            matrix -= learning_rate * MUON_UPDATE_RMS * max(matrix.shape) ** 0.5 * update
        self.adam.apply_gradients([*(gradient[-1:] for gradient in gradients[:-1]), gradients[-1]], learning_rate)


def _orthogonalize_matrix(matrix: Floats) -> Floats:
    """The matrix with its singular values moved toward 1, by a quintic Newton-Schulz iteration."""
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    matrix = matrix / (np.linalg.norm(matrix) + 1e-12)
    for _ in range(NEWTON_SCHULZ_ITERATIONS):
        gram = matrix.T @ matrix
        matrix = linear * matrix + matrix @ (cubic * gram + quintic * (gram @ gram))
    return matrix


def train_layers[Targets](
    layers: Sequence[Layer],
    batches: Iterable[tuple[Floats, Targets]],
    compute_output_gradient: Callable[[Floats, Targets], Floats],
    *,
    step_count: int,
    learning_rate: float,
    weight_decay: float,
    warmup_steps: int = 150,
    optimizer_class: type[AdamW | Muon] = AdamW,
) -> None:
    """Train `layers` in place on the first `step_count` (inputs, targets) pairs of `batches`.

    `compute_output_gradient(outputs, targets)` is the gradient of the summed loss with respect to the outputs.
    """
    optimizer = optimizer_class(layers, weight_decay)
    for step, (inputs, targets) in zip(range(step_count), batches, strict=False):
        activations = forward(layers, inputs)
        gradients = backward(layers, activations, compute_output_gradient(activations[-1], targets))
        optimizer.apply_gradients(gradients, learning_rate * min((step + 1) / warmup_steps, 1 - step / step_count))


def sample_crops(
    inputs: Floats, targets: Floats, rng: np.random.Generator, *, crop_frames: int, context_frames: int, batch_size: int
) -> Iterator[tuple[Floats, Floats]]:
    """Endless random crops of two aligned sequences, as time-major batches.

    Inputs are float32 [crop_frames + 2 context_frames, batch_size, ...], and targets [crop_frames, batch_size, ...].
    """
    offsets = np.arange(crop_frames + 2 * context_frames)[:, None]
    while True:
        indices = offsets + rng.integers(len(inputs) - len(offsets) + 1, size=batch_size)
        yield inputs[indices].astype(np.float32, copy=False), targets[indices[context_frames:][:crop_frames]]
