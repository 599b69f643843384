"""The commands that choose columns, train classifiers, and test them."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from speechtools.cli.options import (
    INPUT_PATH,
    Decorator,
    OutputPath,
    archives_argument,
    binary_output,
    command,
    compose_decorators,
    jobs_option,
    json_option,
    settings_options,
    shard_option,
    text_output,
    tier_option,
)
from speechtools.settings.classification import HmmSettings, HoldoutSettings, LdaSettings, RankSettings

if TYPE_CHECKING:
    from speechtools.features import Shard
    from speechtools.workflows.classification.outputs import ClassificationOutputs

columns_option = click.option("--columns", metavar="PATTERNS", help="Consider these columns only, such as 'c[1-9]*'.")
speakers_option = click.option(
    "--utt2spk", type=INPUT_PATH, help="Table of key and speaker, for speaker adaptation; else the TextGrid tiers."
)
report_option = click.option(
    "--report", type=OutputPath(), help="File for the report; else standard output if it is free."
)
EXTRACT_TOKENS_EXAMPLE = "speechtools extract-mfcc audio --segments segments -o tokens.h5\n"


def make_labels_options(*, required: bool = True) -> Decorator:
    text = "Table of key and label, such as utt2label or utt2spk, or TextGrids."
    return compose_decorators(click.option("--labels", type=INPUT_PATH, required=required, help=text), tier_option)


def make_plot_option(subject: str) -> Decorator:
    return click.option("--plot", type=OutputPath(binary=True), help=f"Draw {subject} in this .png, .svg or .pdf file.")


@command(
    "fratio-select",
    example=EXTRACT_TOKENS_EXAMPLE
    + "speechtools fratio-select tokens.h5 --labels utt2label --top 8 --plot ratios.png -o selected.h5",
)
@archives_argument
@make_labels_options(required=False)
@click.option("--top", type=click.IntRange(1), metavar="N", help="Keep the best N columns.")
@click.option(
    "-o", "--output", type=OutputPath(binary=True), help="Archive to write; with --top, else standard output."
)
@settings_options(RankSettings)
@columns_option
@click.option("--like", type=INPUT_PATH, help="Skip the ranking, and keep the columns that this archive has.")
@report_option
@json_option
@make_plot_option("the ratios")
def fratio_select(
    archives: tuple[str, ...],
    labels: str | None,
    tier: str | None,
    top: int | None,
    settings: RankSettings,
    columns: str | None,
    like: str | None,
    **paths: Any,
) -> None:
    """Rank columns by F-ratio, and keep the best.

    F is the variance of the labels' means over the mean variance within a label. --ranking partial skips
    columns that only repeat better ones. Test data needs no selection, since a model picks its columns by name.
    """
    from speechtools.io.hdf5.archive_reader import open_archive
    from speechtools.io.hdf5.archive_writer import write_archive
    from speechtools.workflows.classification.fratio import rank_columns, select_same_columns
    from speechtools.workflows.classification.outputs import ClassificationOutputs, write_ranking
    from speechtools.workflows.corpus.labels import read_labels

    outputs = ClassificationOutputs(**paths)
    if like and any(
        [labels, tier, top, settings.get_changes(), columns, outputs.report, outputs.as_json, outputs.plot]
    ):
        raise click.UsageError("--like repeats an earlier selection. Give it with -o alone.")
    if not like and not labels:
        raise click.UsageError("Give --labels to rank the columns, or --like to repeat an earlier selection.")
    is_report_on_stdout = outputs.report == "-" or (outputs.as_json and not outputs.report)
    if outputs.output is None and (like or (top and not is_report_on_stdout)):
        OutputPath(binary=True).check("-")
        outputs = replace(outputs, output="-")
    outputs, archive = _assign_report_target(outputs), open_archive(*archives)
    if labels:
        write_ranking(
            archive, rank_columns(archive, read_labels(labels, archive, tier), settings, columns=columns), top, outputs
        )
    else:
        write_archive(select_same_columns(archive, open_archive(str(like))), str(outputs.output))


@command("train-hmm", example=EXTRACT_TOKENS_EXAMPLE + "speechtools train-hmm tokens.h5 --labels utt2label -o hmm.h5")
@archives_argument
@make_labels_options()
@binary_output
@settings_options(HmmSettings)
@jobs_option
def train_hmm(
    archives: tuple[str, ...], labels: str, tier: str | None, output: str, settings: HmmSettings, jobs: int | None
) -> None:
    """Train a hidden Markov model for each label.

    Rows with NaN are ignored, unless they exceed 10% of the rows. For words, give about three --states a phone.
    For speakers, give --topology ergodic.
    """
    from speechtools.io.hdf5.archive_reader import open_archive
    from speechtools.io.hdf5.model_file import write_model
    from speechtools.workflows.classification.hmm import train_hmm
    from speechtools.workflows.corpus.labels import read_labels

    archive = open_archive(*archives)
    write_model(train_hmm(archive, read_labels(labels, archive, tier), settings, jobs=jobs), output)


@command(
    "train-lda",
    example=EXTRACT_TOKENS_EXAMPLE + "speechtools train-lda tokens.h5 --labels utt2label --utt2spk utt2spk -o lda.h5",
)
@archives_argument
@make_labels_options()
@speakers_option
@binary_output
@settings_options(LdaSettings)
def train_lda(
    archives: tuple[str, ...], labels: str, tier: str | None, utt2spk: str | None, output: str, settings: LdaSettings
) -> None:
    """Train a linear discriminant on whole tokens.

    A token is represented by its duration and the DCT of each column, with frequencies as logs. For vowels this
    is more accurate than HMMs, above all with --utt2spk here and in classify. Any value may be NaN.
    """
    from speechtools.io.hdf5.archive_reader import open_archive
    from speechtools.io.hdf5.model_file import write_model
    from speechtools.io.tables.kaldi_lists import map_keys_to_speakers
    from speechtools.workflows.classification.lda import train_lda
    from speechtools.workflows.corpus.labels import read_labels

    archive = open_archive(*archives)
    speakers = map_keys_to_speakers(archive, utt2spk) if utt2spk else None
    write_model(train_lda(archive, read_labels(labels, archive, tier), settings, speakers=speakers), output)


@command(
    "classify",
    example=EXTRACT_TOKENS_EXAMPLE
    + "speechtools select tokens.h5 --match 's0[1-6]/*' | speechtools train-hmm --labels utt2label -o hmm.h5\n"
    + "speechtools select tokens.h5 --match 's0[78]/*' -o test.h5\n"
    + "speechtools classify test.h5 --model hmm.h5 --labels utt2label --plot confusions.png -o predicted",
)
@archives_argument
@click.option("--model", type=INPUT_PATH, required=True, help="From train-hmm or train-lda.")
@click.option("-o", "--output", type=OutputPath(), help="File for each key and its label; else standard output.")
@click.option("--scores", type=OutputPath(), help="Write label, key and log-likelihood here, for every label.")
@speakers_option
@make_labels_options(required=False)
@report_option
@json_option
@make_plot_option("the confusions")
@shard_option
@jobs_option
def classify(
    archives: tuple[str, ...],
    model: str,
    utt2spk: str | None,
    labels: str | None,
    tier: str | None,
    shard: Shard | None,
    jobs: int | None,
    **paths: Any,
) -> None:
    """Give each utterance its most likely label.

    Given the reference --labels, it also reports the accuracy and the confusions. Shards are joined with cat.
    """
    from speechtools.io.hdf5.archive_reader import open_archive
    from speechtools.io.hdf5.model_file import read_model
    from speechtools.io.tables.kaldi_lists import map_keys_to_speakers
    from speechtools.workflows.classification.outputs import ClassificationOutputs, write_classification
    from speechtools.workflows.corpus.labels import read_labels

    outputs = ClassificationOutputs(**paths)
    if not labels and (outputs.report or outputs.plot or tier):
        raise click.UsageError("--report, --plot and --tier need the reference labels. Give --labels.")
    is_stdout_taken = "-" in (outputs.report, outputs.scores) or (labels and outputs.as_json and not outputs.report)
    if outputs.output is None and not is_stdout_taken:
        outputs = replace(outputs, output="-")
    archive = open_archive(*archives)
    write_classification(
        archive,
        read_model(model, "hmm", "lda"),
        _assign_report_target(outputs) if labels else outputs,
        reference_labels=read_labels(labels, archive.select_shard(shard), tier) if labels else None,
        speakers=map_keys_to_speakers(archive, utt2spk) if utt2spk else None,
        shard=shard,
        jobs=jobs,
    )


@command(
    "holdout",
    example=EXTRACT_TOKENS_EXAMPLE
    + "speechtools holdout tokens.h5 --labels utt2label --groups utt2spk --rounds 5 --plot curve.png",
)
@archives_argument
@make_labels_options()
@click.option(
    "--groups", type=INPUT_PATH, help="Table such as utt2spk; else the speakers of TextGrid tiers. No group is split."
)
@columns_option
@text_output
@json_option
@make_plot_option("the curve")
@settings_options(HoldoutSettings)
@jobs_option
def holdout(
    archives: tuple[str, ...],
    labels: str,
    tier: str | None,
    groups: str | None,
    columns: str | None,
    settings: HoldoutSettings,
    jobs: int | None,
    **paths: Any,
) -> None:
    """Test HMMs on the best few columns, over random splits.

    Each round ranks the columns by F-ratio and trains on one side of a stratified split, and tests on the other. The
    table has the mean accuracy (%) for each number of columns and its difference from the last, with 95% intervals.
    """
    from speechtools.io.hdf5.archive_reader import open_archive
    from speechtools.io.tables.kaldi_lists import map_keys_to_speakers
    from speechtools.workflows.classification.holdout import run_holdout
    from speechtools.workflows.classification.outputs import ClassificationOutputs, write_holdout
    from speechtools.workflows.corpus.labels import read_labels

    archive = open_archive(*archives)
    key_groups = map_keys_to_speakers(archive, groups) if groups else None
    table = run_holdout(
        archive, read_labels(labels, archive, tier), settings, groups=key_groups, columns=columns, jobs=jobs
    )
    write_holdout(table, ClassificationOutputs(**paths))


def _assign_report_target(outputs: ClassificationOutputs) -> ClassificationOutputs:
    """The report defaults to standard output, unless another output uses it."""
    if "-" not in (outputs.output, outputs.scores):
        return replace(outputs, report=outputs.report or "-")
    if outputs.report == "-" or (outputs.as_json and not outputs.report):
        raise click.UsageError("The result and the report cannot share standard output. Give --report FILE.")
    return outputs
