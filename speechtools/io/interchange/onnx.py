"""Speaker embedding networks in ONNX format, from a file or from a Hugging Face repository."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from speechtools.arrays import Floats
from speechtools.errors import InputError

HUB_PREFIX = "hf://"
HUB_LOCATION = re.compile(rf"{HUB_PREFIX}(?P<repo_id>[^/@]+/[^/@]+)(@(?P<revision>[^/]+))?/(?P<filename>.+)")
MISSING_EXTRA = "Speaker embeddings need {}, which is not installed. Run: pip install 'speechtools[embeddings]'"
FATAL_SEVERITY = 4  # onnxruntime otherwise logs each error that it also raises


class EmbeddingNetwork:
    """A network from log mel frames [batch, frames, bands] to embeddings [batch, dimension].

    Each call runs on one thread, so results do not depend on the core count. Any number of threads may call it.
    """

    def __init__(self, location: str) -> None:
        try:
            import onnxruntime
        except ImportError as error:
            raise InputError(MISSING_EXTRA.format("onnxruntime")) from error
        self.name, content = location, _resolve_model_path(location).read_bytes()
        self.sha256 = hashlib.sha256(content).hexdigest()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, FATAL_SEVERITY
        # A memory pattern is planned for each input shape, and nearly every input here has a new length.
        options.enable_mem_pattern = False
        try:
            self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no other base class
            raise InputError(f"{location} is not an ONNX model, or is truncated. Copy or export it again.") from error
        self.metadata: Mapping[str, str] = self._session.get_modelmeta().custom_metadata_map
        inputs, output = self._session.get_inputs(), self._session.get_outputs()[-1]
        if len(inputs) != 1 or not _has_fixed_last_axis(inputs[0], 3) or not _has_fixed_last_axis(output, 2):
            raise InputError(
                f"{location} maps {_format_tensors(inputs)} to {_format_tensors([output])}, so it is not a speaker "
                "embedding model on filterbank frames. Give a WeSpeaker or 3D-Speaker model."
            )
        self._input_name, self._output_name = inputs[0].name, output.name
        self.band_count: int = inputs[0].shape[-1]
        self.dimension: int = output.shape[-1]

    def compute_embedding(self, frames: Floats) -> Floats:
        """[dimension] from [frames, bands]."""
        try:
            (batch,) = self._session.run([self._output_name], {self._input_name: frames[None].astype(np.float32)})
        except Exception as error:
            raise InputError(
                f"{self.name} failed on {len(frames)} frames ({str(error)[:200]}). Export it with a dynamic frame axis."
            ) from error
        return batch[0]


def _resolve_model_path(location: str) -> Path:
    if not location.startswith(HUB_PREFIX):
        if not Path(location).is_file():
            raise InputError(f"There is no model file {location}. Give an .onnx file, or hf://OWNER/REPOSITORY/FILE.")
        return Path(location)
    if not (parts := HUB_LOCATION.fullmatch(location)):
        raise InputError(f"{location} names no file in a repository. Write it as hf://OWNER/REPOSITORY/FILE.")
    try:
        from huggingface_hub import hf_hub_download
        from huggingface_hub.utils import disable_progress_bars, logging
    except ImportError as error:
        raise InputError(MISSING_EXTRA.format("huggingface_hub")) from error
    logging.set_verbosity_error()
    try:
        with disable_progress_bars():
            return Path(hf_hub_download(parts["repo_id"], parts["filename"], revision=parts["revision"]))
    except Exception as error:  # the errors of the hub, of its HTTP client and of the cache share no base class
        raise InputError(
            f"Cannot download {location} ({type(error).__name__}). Check the name and the network, or fetch the file "
            f"from huggingface.co/{parts['repo_id']} and give its path as --model."
        ) from error


def _has_fixed_last_axis(tensor: Any, rank: int) -> bool:
    return tensor.type == "tensor(float)" and len(tensor.shape) == rank and isinstance(tensor.shape[-1], int)


def _format_tensors(tensors: list[Any]) -> str:
    return ", ".join(f"{tensor.name} {tensor.shape}" for tensor in tensors)
