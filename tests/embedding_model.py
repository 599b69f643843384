"""A tiny speaker embedding network with random weights, so that no test needs a real model."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

DIMENSION = 24


def write_embedding_model(path, metadata, band_count=80):
    """The embedding is a random projection of the mean of a random ReLU layer."""
    generator = np.random.default_rng(0)
    projection = generator.normal(size=(256, DIMENSION))
    weights = {"hidden": generator.normal(size=(band_count, 256)), "projection": projection - projection.mean(axis=0)}
    graph = helper.make_graph(
        [
            helper.make_node("MatMul", ["feats", "hidden"], ["linear"]),
            helper.make_node("Relu", ["linear"], ["activations"]),
            helper.make_node("ReduceMean", ["activations"], ["pooled"], axes=[1], keepdims=0),
            helper.make_node("MatMul", ["pooled", "projection"], ["embs"]),
        ],
        "embedding",
        [helper.make_tensor_value_info("feats", onnx.TensorProto.FLOAT, ["B", "T", band_count])],
        [helper.make_tensor_value_info("embs", onnx.TensorProto.FLOAT, ["B", DIMENSION])],
        [numpy_helper.from_array(array.astype(np.float32), name) for name, array in weights.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8)
    helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return str(path)
