"""Networks as `.npz` files: float16 arrays `weights_N`, and `layout`, a row (taps, dilation, residual) per layer."""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from os import PathLike
from typing import IO

import numpy as np

from speechtools.networks.inference import Network, pack_network
from speechtools.networks.layers import Layer, subsample_layers


def save_network(path: PathLike[str], layers: Sequence[Layer]) -> None:
    layout = np.array([(layer.tap_count, layer.dilation, layer.residual) for layer in layers], np.int32)
    weights = {f"weights_{index}": layer.weights.astype(np.float16) for index, layer in enumerate(layers)}
    np.savez(path, allow_pickle=False, layout=layout, **weights)


def load_network(source: PathLike[str] | IO[bytes]) -> tuple[Layer, ...]:
    with np.load(source) as arrays:
        return tuple(
            Layer(arrays[f"weights_{index}"].astype(np.float32), tap_count, dilation, bool(residual))
            for index, (tap_count, dilation, residual) in enumerate(arrays["layout"].tolist())
        )


@cache
def load_bundled_network(name: str, output_stride: int = 1) -> Network:
    """The network in `speechtools/bundled/NAME.npz`, which computes every `output_stride`-th output."""
    with files("speechtools").joinpath("bundled", f"{name}.npz").open("rb") as file:
        return pack_network(subsample_layers(load_network(file), output_stride))
