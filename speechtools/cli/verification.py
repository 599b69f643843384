"""The commands that model speakers and score trials."""

import math
from typing import Any

import click

from speechtools.cli.options import (
    INPUT_PATH,
    archives_argument,
    binary_output,
    command,
    jobs_option,
    settings_options,
    shard_option,
    text_output,
    utt2spk_option,
)
from speechtools.settings.verification import BackendSettings, EnrollSettings, VerifySettings

VERIFICATION_EXAMPLE = """
speechtools train-gmm mfcc.h5 --components 16 -o ubm.h5
speechtools select mfcc.h5 --match '*/01' | speechtools enroll --ubm ubm.h5 -o speakers.h5
speechtools verify mfcc.h5 --speakers speakers.h5 --trials trials -o scores
"""
BACKEND_EXAMPLE = """
speechtools extract-embeddings audio --model model.onnx -o embeddings.h5
speechtools select embeddings.h5 --match 's0[3-8]/*' | speechtools train-backend -o backend.h5
speechtools select embeddings.h5 --match 's0[12]/01' | speechtools enroll --backend backend.h5 -o speakers.h5
speechtools select embeddings.h5 --match 's0[12]/02' | speechtools verify --speakers speakers.h5
"""


@command("train-backend", example=BACKEND_EXAMPLE)
@archives_argument
@binary_output
@utt2spk_option
@click.option("--conditions", type=INPUT_PATH, help="Table of each key's condition, such as `interview` or `call`.")
@settings_options(BackendSettings)
def train_backend(archives: tuple[str, ...], output: str, settings: BackendSettings, **options: Any) -> None:
    """Fit centering, whitening and PLDA to embeddings.

    Give other speakers than those to be verified, each recorded in several sessions, in the conditions of both the
    enrollment and the tests. Each condition gets its own mean, and a new embedding is centered on the nearest one.
    """
    from speechtools.io.hdf5.archive_reader import open_archive
    from speechtools.io.hdf5.model_file import write_model
    from speechtools.workflows.verification.backend_training import train_backend

    write_model(train_backend(open_archive(*archives), settings, **options), output)


@command("enroll", example=VERIFICATION_EXAMPLE)
@archives_argument
@click.option("--ubm", type=INPUT_PATH, help="Background GMM or codebook; else the bundled GMM for 8 kHz.")
@click.option("--backend", type=INPUT_PATH, help="For embeddings: the output of train-backend; else cosine scoring.")
@binary_output
@utt2spk_option
@settings_options(EnrollSettings)
@shard_option
@jobs_option
def enroll(archives: tuple[str, ...], ubm: str | None, backend: str | None, output: str, **options: Any) -> None:
    """Make a model of each speaker.

    A GMM is adapted to the speaker by MAP. With a codebook, each speaker gets a new one of the same size. Embeddings
    are averaged. The output includes the back end. A shard is a subset of the speakers, and merge joins shards.

    \b
    The bundled UBM takes the features of:
      extract-mfcc --preset speaker --rate 8000 | add-deltas | select --speech | normalize
    """
    from speechtools.io.hdf5.archive_reader import open_archive
    from speechtools.io.hdf5.model_file import read_model
    from speechtools.io.hdf5.speakers_file import write_speakers
    from speechtools.workflows.verification.enrollment import enroll_speakers

    if ubm and backend:
        raise click.UsageError("--ubm is for frames and --backend for embeddings. Give one of them.")
    model = read_model(ubm, "gmm", "codebook") if ubm else read_model(backend, "backend") if backend else None
    write_speakers(enroll_speakers(open_archive(*archives), model, **options), output)


@command("verify", example=VERIFICATION_EXAMPLE)
@archives_argument
@click.option("--speakers", type=INPUT_PATH, required=True, multiple=True, help="Output of enroll. May be repeated.")
@click.option(
    "--trials",
    "trials_source",
    type=INPUT_PATH,
    help="Lines of `speaker key`, or VoxCeleb's `1 a.wav b.wav`; else every pair.",
)
@text_output
@settings_options(VerifySettings)
@click.option(
    "--threshold", type=float, metavar="SCORE", help="Add `accept` to scores of at least this, else `reject`."
)
@shard_option
@jobs_option
def verify(
    archives: tuple[str, ...], speakers: tuple[str, ...], output: str, threshold: float | None, **options: Any
) -> None:
    """Score utterances against enrolled speakers.

    Each line is speaker, key and score, in the order of the trials. With GMMs the score is the mean over the frames
    of log p(x | speaker) - log p(x | UBM). With codebooks it is the background's distortion over the speaker's. With
    embeddings it is their cosine or their PLDA score. Higher means more similar; only calibrate turns it into a
    likelihood ratio. Shards are concatenated with cat.

    A trial is NA if its test has no speech, or if the test recording was part of the speaker's enrollment.
    """
    from speechtools.io.hdf5.archive_reader import open_archive
    from speechtools.io.hdf5.speakers_file import SpeakersFile
    from speechtools.io.tables.trials import write_scores
    from speechtools.workflows.verification.scoring import score_trials

    if threshold is not None and math.isnan(threshold):
        raise click.BadParameter("it is not a number.", param_hint="--threshold")
    write_scores(score_trials(open_archive(*archives), SpeakersFile(*speakers), **options), output, threshold=threshold)
