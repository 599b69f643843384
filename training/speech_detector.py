"""Train the bundled speech detector: python -m training.speech_detector DATA_DIRECTORY OUTPUT.npz"""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from speechtools.arrays import Floats, Mask
from speechtools.features import Grid
from speechtools.frontend.cepstra.mfcc import extract_mfcc
from speechtools.frontend.vad.detector import OUTPUT_STRIDE
from speechtools.frontend.vad.envelope import compute_envelope
from speechtools.frontend.vad.inputs import NETWORK_STEP_S, compute_network_inputs
from speechtools.networks.layers import Layer, count_context_frames, initialize_layers, subsample_layers
from speechtools.networks.optimization import Muon, sample_crops, train_layers
from speechtools.networks.weight_files import save_network
from speechtools.settings.extraction import MfccSettings
from training.speech_scenes import LABEL_RATE_HZ, SceneGenerator


class SceneSet(NamedTuple):
    """`counts` maps a sample rate to a number of scenes, and `foregrounds` a kind of speech to its probability."""

    counts: dict[int, int]
    foregrounds: dict[str, float]
    babble_probability: float


SCENE_SETS = (
    SceneSet(
        {8000: 5600, 16000: 2400}, {"speech": 0.52, "whisper": 0.05, "vowel": 0.11, "synthetic": 0.02, "none": 0.3}, 0
    ),
    SceneSet({8000: 900, 16000: 400}, {"speech": 0.25, "falsetto": 0.33, "none": 0.42}, 0.55),
)
CONFIGURATIONS_PER_SCENE = 2
CHANNEL_COUNT = 64
DILATIONS = 1, 1, 2, 4, 8, 16, 28, 4, 0
STEP_COUNT = 6000
SHORT_SEGMENT_PROBABILITY = 0.06


def draw_mfcc_settings(rate: int, rng: Generator) -> MfccSettings:
    """One of the presets or the detector's own settings, or else a random configuration."""
    if rng.random() < 0.7:
        presets = [
            *MfccSettings.PRESETS.values(),
            MfccSettings.PRESETS["speaker"],
            {"convention": "kaldi", "coefficients": 22},
        ]
        return MfccSettings(**presets[rng.integers(len(presets))], rate=rate)
    band_count = int(rng.choice([15, 20, 23, 28, 30, 40]))
    is_telephone_band = rng.random() < 0.15
    return MfccSettings(
        rate=rate if rng.random() < 0.8 else int(rng.choice([11025, 16000, 22050, 44100])),
        step=float(rng.choice([0.01, 0.01, 0.01, 0.0125, 0.015, 0.02, 0.03])),
        window=float(rng.choice([0.016, 0.02, 0.025, 0.032, 0.05])),
        bands=band_count,
        low_freq=300.0 if is_telephone_band else float(rng.choice([0, 20, 64, 100])),
        high_freq=3400.0 if is_telephone_band else None,
        scale="linear" if rng.random() < 0.3 else "mel",
        coefficients=int(rng.integers(6, band_count)),
        c0=rng.random() < 0.5,
        convention=str(rng.choice(["etsi", "kaldi"])),
    )


def compute_example(samples: Floats, rate: int, is_speech: Mask, rng: Generator) -> tuple[Floats, Mask]:
    """The network's inputs and targets for one scene under a random MFCC configuration."""
    settings = draw_mfcc_settings(rate, rng)
    grid = Grid(settings.step)
    times = grid.compute_times(np.arange(grid.count_frames(len(samples) / rate)))
    mfcc = extract_mfcc(samples, rate, times, settings)
    names = settings.get_column_names()
    orders = tuple(range(not settings.c0, settings.coefficients + 1)) if rng.random() < 0.97 else ()
    cepstra = mfcc[:, [names.index(f"c{order}") for order in orders]]
    envelope = compute_envelope(cepstra, orders, mfcc[:, names.index("logE")], settings)
    is_short = rng.random() < SHORT_SEGMENT_PROBABILITY
    if is_short:
        start = rng.integers(len(times) - 50)
        segment = slice(start, start + rng.integers(8, 50))
        envelope, times = envelope[segment], times[segment]
    inputs = compute_network_inputs(envelope, settings.step)
    row_times = times[0] + NETWORK_STEP_S * (np.arange(len(inputs)) + 0.25)
    targets = is_speech.take((row_times * LABEL_RATE_HZ).astype(np.intp), mode="clip")
    rows = np.pad(np.arange(len(inputs)), 80 if is_short else 0, "symmetric")
    return inputs[rows].astype(np.float16), targets[rows]


def generate_examples(data_directory: Path, scene_set: SceneSet, rng: Generator) -> tuple[Floats, Mask]:
    examples = []
    for rate, scene_count in scene_set.counts.items():
        generator = SceneGenerator.load(data_directory, rate)
        for _ in range(scene_count):
            samples, is_speech = generator.generate_scene(scene_set.foregrounds, scene_set.babble_probability, rng)
            examples += [compute_example(samples, rate, is_speech, rng) for _ in range(CONFIGURATIONS_PER_SCENE)]
    inputs, targets = zip(*(examples[index] for index in rng.permutation(len(examples))), strict=True)
    return np.concatenate(inputs), np.concatenate(targets)


def train_detector(inputs: Floats, targets: Mask, rng: Generator) -> list[Layer]:
    sizes = [inputs.shape[1], *[CHANNEL_COUNT] * (len(DILATIONS) - 1), 1]
    layers = initialize_layers(sizes, rng, dilations=DILATIONS, residual=True)
    context_frames = count_context_frames(layers)
    batches = sample_crops(
        inputs, targets.astype(np.float32), rng, crop_frames=128, context_frames=context_frames, batch_size=24
    )
    train_layers(
        subsample_layers(layers, OUTPUT_STRIDE),
        batches,
        lambda logits, labels: expit(logits) - labels[::OUTPUT_STRIDE, :, None],
        step_count=STEP_COUNT,
        learning_rate=0.005,
        optimizer_class=Muon,
        weight_decay=0.05,
    )
    return layers


if __name__ == "__main__":
    parts = [
        generate_examples(Path(sys.argv[1]), scene_set, np.random.default_rng(seed))
        for seed, scene_set in enumerate(SCENE_SETS)
    ]
    inputs, targets = map(np.concatenate, zip(*parts, strict=True))
    save_network(Path(sys.argv[2]), train_detector(inputs, targets, np.random.default_rng(len(SCENE_SETS))))
