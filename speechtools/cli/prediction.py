"""The commands that predict formants from MFCCs and score the predictions."""

from typing import TYPE_CHECKING

import click

from speechtools.cli.options import (
    INPUT_PATH,
    archives_argument,
    binary_output,
    command,
    corpus_options,
    jobs_option,
    json_option,
    settings_options,
    shard_option,
    text_output,
)
from speechtools.settings.prediction import FORMANT_PATTERN, PredictionSettings, PredictorSettings

if TYPE_CHECKING:
    from speechtools.features import Shard
    from speechtools.workflows.corpus.sources import Corpus


@command(
    "predict-formants",
    example="""
    speechtools extract-mfcc --rate 8000 audio | speechtools predict-formants -o bundled.h5
    speechtools paste mfcc.h5 formants.h5 f0.h5 |
      speechtools select --where 'f0>0' --columns 'c[0-9]*,logE,F[1-3]' |
      speechtools train-gmm --components 8 --covariance full -o joint.h5
    speechtools predict-formants mfcc.h5 --model joint.h5 -o predicted.h5
    """,
)
@archives_argument
@binary_output
@click.option("--model", type=INPUT_PATH, help="A joint GMM or a predictor; else the bundled one, for 8 kHz MFCCs.")
@click.option("--predict", default=FORMANT_PATTERN, show_default=True, metavar="PATTERNS", help="Columns to predict.")
@settings_options(PredictionSettings)
@shard_option
@jobs_option
def predict_formants(
    archives: tuple[str, ...],
    output: str,
    model: str | None,
    predict: str,
    settings: PredictionSettings,
    shard: Shard | None,
    jobs: int | None,
) -> None:
    """Predict formants from MFCCs.

    The bundled model gives F1..F3 from the output of extract-mfcc --rate 8000. With a GMM, the columns that match
    --predict are predicted from its other columns, which the input must have.
    """
    from speechtools.io.hdf5.archive_reader import open_archive
    from speechtools.io.hdf5.archive_writer import write_archive
    from speechtools.io.hdf5.model_file import read_model
    from speechtools.workflows.prediction.inference import predict_formants

    archive = open_archive(*archives).select_shard(shard)
    model_file = None if model is None else read_model(model, "gmm", "predictor")
    write_archive(predict_formants(archive, model_file, settings, predict=predict, jobs=jobs), output)


@command(
    "train-predictor",
    example="""
    speechtools train-predictor audio --examples 20000 -o predictor.h5
    speechtools predict-formants mfcc.h5 --model predictor.h5 -o predicted.h5
    """,
)
@binary_output
@settings_options(PredictorSettings)
@corpus_options
@jobs_option
def train_predictor(corpus: Corpus, settings: PredictorSettings, output: str, jobs: int | None) -> None:
    """Train a noise-robust network for predict-formants.

    The targets are the output of track-formants on clean speech. The inputs are default MFCCs, augmented with speed
    perturbation, random filters and synthetic noise. Training takes a few minutes.

    AUDIO is any mix of files, directories, .scp lists, Kaldi data directories and `-`.
    """
    from speechtools.io.hdf5.model_file import write_model
    from speechtools.workflows.prediction.training import train_predictor

    write_model(train_predictor(corpus, settings, jobs=jobs), output)


@command("formant-error", example="speechtools formant-error formants.h5 --reference truth.h5")
@archives_argument
@click.option("--reference", type=INPUT_PATH, required=True, help="Archive of true values. All its frames are scored.")
@click.option(
    "--columns", default=FORMANT_PATTERN, show_default=True, metavar="PATTERNS", help="Predicted columns to score."
)
@text_output
@json_option
def formant_error(archives: tuple[str, ...], reference: str, columns: str, output: str, as_json: bool) -> None:
    """Score predicted formants against a reference.

    gross_errors is the percentage of frames that are over 20% off or have no prediction. mean_error is the mean
    relative error of the other frames, in percent.
    """
    from speechtools.io.hdf5.archive_reader import open_archive
    from speechtools.io.tables.report import write_json, write_rows
    from speechtools.workflows.prediction.evaluation import compute_formant_error, format_error_rows

    report = compute_formant_error(open_archive(*archives), open_archive(reference), columns=columns)
    if as_json:
        write_json(report, output)
    else:
        write_rows(format_error_rows(report), output)


@command("spectra", example="speechtools spectra audio | speechtools plot --curves - --ylabel dB -o spectra.png")
@text_output
@click.option("--key", help="Utterance to take the frame from; else the first.")
@click.option("--time", type=float, metavar="SECONDS", help="Time of the frame in its recording; else the loudest.")
@corpus_options
def spectra(corpus: Corpus, output: str, key: str | None, time: float | None) -> None:
    """Compare a frame's spectrum with its reconstruction from MFCCs.

    The table gives the frame's DFT, the spectrum recovered from its MFCCs, and its LPC spectrum, in dB.

    AUDIO is any mix of files, directories, .scp lists, Kaldi data directories and `-`.
    """
    from speechtools.io.tables.report import write_rows
    from speechtools.workflows.prediction.spectra import SPECTRA_COLUMNS, compute_spectra_table

    write_rows([SPECTRA_COLUMNS, *compute_spectra_table(corpus, key=key, time=time).tolist()], output)
