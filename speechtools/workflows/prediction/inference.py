"""predict-formants on an archive, with a joint GMM or a trained predictor."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from speechtools.arrays import Floats
from speechtools.errors import SettingError
from speechtools.features import Stream, Utterance, find_compatible_columns, match_columns
from speechtools.frontend.transforms.context_window import ContextWindow
from speechtools.io.hdf5.archive_reader import Archive
from speechtools.io.hdf5.model_file import ModelFile, read_model
from speechtools.models.regression.gmm_regression import condition_gmm
from speechtools.models.regression.mlp_regression import MlpRegression
from speechtools.networks.layers import Layer
from speechtools.settings.prediction import FORMANT_PATTERN, PredictionSettings
from speechtools.shards import require_same_grid
from speechtools.workflows.parallel import parallel_map
from speechtools.workflows.training.gmm import load_gmm

BUNDLED_MODEL_PATH = Path(__file__).parents[2] / "bundled" / "formants-8k.h5"
BLOCK_FRAMES = 512
NEIGHBOR_WEIGHT = 0.25

type Predictor = Callable[[Utterance], tuple[Floats, Floats]]
"""Finite inputs -> the predictions and their standard deviations."""


def load_bundled_predictor() -> ModelFile:
    """F1 to F3 from ETSI MFCCs at 8 kHz, trained on LibriSpeech (Panayotov et al. 2015, CC BY 4.0)."""
    return replace(read_model(BUNDLED_MODEL_PATH, "predictor"), name="the bundled model")


def predictor_to_arrays(predictor: MlpRegression) -> dict[str, Any]:
    """The weights are stored in half precision, which halves the file."""
    layers = {f"layer{i}": layer.weights.astype(np.float16) for i, layer in enumerate(predictor.layers)}
    return {"centre": predictor.center, "scale": predictor.scale, "bins": predictor.bins, **layers}


def load_mlp_regression(model: ModelFile) -> MlpRegression:
    layer_count = sum(name.startswith("layer") for name in model.arrays)
    layers = [Layer(model[f"layer{i}"].astype(np.float32)) for i in range(layer_count)]
    return MlpRegression(model["centre"], model["scale"], layers, model["bins"])


def predict_formants(
    archive: Archive,
    model: ModelFile | None = None,
    settings: PredictionSettings | None = None,
    *,
    predict: str = FORMANT_PATTERN,
    jobs: int | None = None,
) -> Stream:
    """Predict the model's columns that match `predict` from its other columns. A frame with a NaN input gets NaN."""
    model, settings = model or load_bundled_predictor(), settings or PredictionSettings()
    columns = model.header.columns
    outputs = match_columns(model.header.names, predict, model.name)
    if model.kind == "predictor":
        require_same_grid(archive.header, archive.name, model.header, model.name)
        inputs, predict_frames = _build_mlp_predictor(model, outputs, settings)
    else:
        inputs, predict_frames = _build_gmm_predictor(model, outputs, settings)
    input_indices = find_compatible_columns(
        archive.header.columns, archive.name, [columns[i] for i in inputs], model.name
    )
    prefixes = ("", "sd_") if settings.deviations else ("",)
    output_columns = tuple(
        columns[i].append_signature_step("predict-formants", {}, name=p + columns[i].name)
        for p in prefixes
        for i in outputs
    )

    def predict_utterance(utterance: Utterance) -> Utterance:
        selected = utterance.with_frames(utterance.frames[:, input_indices])
        result = np.full((len(selected.frames), len(output_columns)), np.nan, np.float32)
        if (is_complete := np.isfinite(selected.frames).all(axis=1)).any():
            result[is_complete] = np.hstack(predict_frames(selected.select_rows(is_complete))[: len(prefixes)])
        return utterance.with_frames(result)

    options = {"model": Path(model.name).name, "predict": None if predict == FORMANT_PATTERN else predict}
    header = archive.header.append_history("predict-formants", options | settings.get_changes(), columns=output_columns)
    return Stream(header, parallel_map(predict_utterance, archive.iterate_utterances(), jobs))


def _build_gmm_predictor(
    model: ModelFile, outputs: list[int], settings: PredictionSettings
) -> tuple[list[int], Predictor]:
    if not (inputs := [i for i in range(len(model.header.columns)) if i not in outputs]):
        raise SettingError(f"--predict leaves no column of {model.name} to predict from. Use a narrower pattern.")
    regression = condition_gmm(load_gmm(model), inputs, outputs)
    return inputs, lambda utterance: regression.predict(utterance.frames, closest=settings.method == "closest")


def _build_mlp_predictor(
    model: ModelFile, outputs: list[int], settings: PredictionSettings
) -> tuple[list[int], Predictor]:
    predictor, names = load_mlp_regression(model), model.header.names
    input_count = len(names) - len(predictor.bins)
    if min(outputs) < input_count:
        raise SettingError(
            f"Only {', '.join(names[input_count:])} can be predicted by {model.name}. Use train-gmm's model."
        )
    if settings.method == "closest":
        raise SettingError(f"--method closest needs clusters, and {model.name} has none. Give a GMM as --model.")

    def predict_frames(utterance: Utterance) -> tuple[Floats, Floats]:
        context, frame_count = ContextWindow(utterance.frames, utterance.frame_index), len(utterance.frames)
        blocks = []
        for start in range(0, frame_count, BLOCK_FRAMES):
            rows, first_row = np.arange(start, min(start + BLOCK_FRAMES, frame_count)), max(start - 1, 0)
            logits = predictor.compute_logits(
                context.compute_inputs(np.arange(first_row, min(rows[-1] + 2, frame_count)))
            )
            previous, current, following = (
                logits[context.find_neighbor_rows(rows, offset) - first_row] for offset in (-1, 0, 1)
            )
            blocks.append(predictor.decode_logits(current + NEIGHBOR_WEIGHT * (previous + following - 2 * current)))
        frequencies_hz, deviations = np.concatenate(blocks, axis=1)[..., np.subtract(outputs, input_count)]
        return frequencies_hz, deviations

    return list(range(input_count)), predict_frames
