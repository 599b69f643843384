"""The commands that train mixtures and codebooks."""

from typing import TYPE_CHECKING

import click

from speechtools.cli.options import (
    INPUT_PATH,
    archives_argument,
    binary_output,
    command,
    jobs_option,
    settings_options,
    shard_option,
)
from speechtools.limits import MAX_COMPONENTS
from speechtools.settings.training import CodebookSettings, GmmSettings, MixtureSettings

if TYPE_CHECKING:
    from speechtools.features import Shard


model_option = click.option("--model", type=INPUT_PATH, required=True, help="The current GMM.")

EM_STEP_EXAMPLE = """
speechtools start-gmm mfcc.h5 --components 16 -o 0.h5
speechtools accumulate-gmm mfcc.h5 --model 0.h5 --shard 1/2 -o 0-1.stats
speechtools accumulate-gmm mfcc.h5 --model 0.h5 --shard 2/2 -o 0-2.stats
speechtools update-gmm 0-*.stats --model 0.h5 -o 1.h5
"""


@command("train-gmm", example="speechtools train-gmm mfcc.h5 --components 16 --covariance full -o gmm.h5")
@archives_argument
@binary_output
@settings_options(GmmSettings)
@jobs_option
def train_gmm(archives: tuple[str, ...], output: str, settings: GmmSettings, jobs: int | None) -> None:
    """Train a Gaussian mixture model.

    LBG and k-means initialize it. By default EM then makes a few passes over growing samples, and the last over all
    frames. Rows with NaN are left out, unless they exceed 10% of the rows.
    """
    from speechtools.io.hdf5.archive_reader import open_archive
    from speechtools.io.hdf5.model_file import write_model
    from speechtools.workflows.training.gmm import train_gmm

    write_model(train_gmm(open_archive(*archives), settings, jobs=jobs), output)


@command("start-gmm", example=EM_STEP_EXAMPLE)
@archives_argument
@binary_output
@settings_options(MixtureSettings)
def start_gmm(archives: tuple[str, ...], output: str, settings: MixtureSettings) -> None:
    """Make the initial model for EM on a cluster.

    N rounds of accumulate-gmm and update-gmm from here equal train-gmm --iterations N.
    """
    from speechtools.io.hdf5.archive_reader import open_archive
    from speechtools.io.hdf5.model_file import write_model
    from speechtools.workflows.training.gmm import start_gmm

    write_model(start_gmm(open_archive(*archives), settings), output)


@command("accumulate-gmm", example=EM_STEP_EXAMPLE)
@archives_argument
@model_option
@binary_output
@shard_option
@jobs_option
def accumulate_gmm(archives: tuple[str, ...], model: str, output: str, shard: Shard | None, jobs: int | None) -> None:
    """Accumulate EM statistics over a shard."""
    from speechtools.io.hdf5.archive_reader import open_archive
    from speechtools.io.hdf5.model_file import read_model, write_model
    from speechtools.workflows.training.distributed_em import accumulate_gmm

    write_model(
        accumulate_gmm(open_archive(*archives).select_shard(shard), read_model(model, "gmm"), jobs=jobs), output
    )


@command("update-gmm", example=EM_STEP_EXAMPLE)
@click.argument("statistics", nargs=-1, required=True, type=INPUT_PATH)
@model_option
@binary_output
@click.option("--split", type=click.IntRange(1, MAX_COMPONENTS), metavar="N", help="Then grow to N components.")
def update_gmm(statistics: tuple[str, ...], model: str, output: str, split: int | None) -> None:
    """Update a model from the statistics of all shards."""
    from speechtools.io.hdf5.model_file import read_model, write_model
    from speechtools.workflows.training.distributed_em import update_gmm

    parts = (read_model(name, "statistics") for name in statistics)
    write_model(update_gmm(read_model(model, "gmm"), parts, split=split), output)


@command("train-vq", example="speechtools train-vq mfcc.h5 --words 64 -o codebook.h5")
@archives_argument
@binary_output
@settings_options(CodebookSettings)
@jobs_option
def train_vq(archives: tuple[str, ...], output: str, settings: CodebookSettings, jobs: int | None) -> None:
    """Train a vector quantizer by LBG.

    The distortion is the squared error, so the columns should have similar scales: see rescale and normalize. Rows
    with NaN are left out, unless they exceed 10% of the rows.
    """
    from speechtools.io.hdf5.archive_reader import open_archive
    from speechtools.io.hdf5.model_file import write_model
    from speechtools.workflows.training.codebook import train_vq

    write_model(train_vq(open_archive(*archives), settings, jobs=jobs), output)
