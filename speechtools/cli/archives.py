"""The commands that join, cut, transform and describe archives."""

from typing import TYPE_CHECKING, Any

import click

from speechtools.cli.options import (
    INPUT_PATH,
    archives_argument,
    binary_output,
    command,
    json_option,
    settings_options,
    shard_option,
    text_output,
    utt2spk_option,
)
from speechtools.settings.archives import DeltaSettings, NormalizeSettings, RescaleSettings

if TYPE_CHECKING:
    from speechtools.features import Shard


@command("paste", example="speechtools paste mfcc.h5 formants.h5 f0.h5 -o joined.h5")
@click.argument("archives", metavar="ARCHIVE...", nargs=-1, required=True, type=INPUT_PATH)
@binary_output
@click.option("--common", is_flag=True, help="Keep the keys that all archives have; else any difference is an error.")
@shard_option
def paste(archives: tuple[str, ...], output: str, **options: Any) -> None:
    """Join the columns of archives by key and frame.

    A frame that one archive lacks is left out. One ARCHIVE may be `-`.
    """
    from speechtools.io.hdf5.archive_reader import open_archive
    from speechtools.io.hdf5.archive_writer import write_archive
    from speechtools.workflows.archives.joining import paste_archives

    write_archive(paste_archives([open_archive(name) for name in archives], **options), output)


@command(
    "select", example="speechtools paste mfcc.h5 f0.h5 | speechtools select --where 'f0>0' --columns 'c*' -o voiced.h5"
)
@archives_argument
@binary_output
@click.option("--columns", metavar="PATTERNS", help="Keep these columns, in this order, such as 'c[0-9]*,logE'.")
@click.option("--drop", metavar="PATTERNS", help="Leave these columns out.")
@click.option("--where", metavar="CONDITION", help="Keep the frames that meet it, such as '0<f0<350 and F2>F1+200'.")
@click.option("--speech", is_flag=True, help="Keep detect-speech's frames, found in the MFCCs, without pauses.")
@click.option("--keys", type=INPUT_PATH, help="Keep the utterances listed in this file, one key a line.")
@click.option("--match", metavar="PATTERNS", help="Keep the utterances whose key fits, such as 'anna/*,ben/*'.")
@shard_option
def select(archives: tuple[str, ...], output: str, shard: Shard | None, **options: Any) -> None:
    """Keep some columns, frames or utterances.

    Frames are selected first, so a condition may use columns that are dropped. A comparison with NaN is false. Frames
    keep their times, and an utterance that loses them all stays as an empty one. The archive records --where and
    --speech, and a speaker model or classifier then requires the same selection of its test features.
    """
    from speechtools.io.hdf5.archive_reader import open_archive
    from speechtools.io.hdf5.archive_writer import write_archive
    from speechtools.workflows.archives.selection import select_features

    write_archive(select_features(open_archive(*archives).select_shard(shard), **options), output)


@command("add-deltas", example="speechtools add-deltas mfcc.h5 --order 2 -o deltas.h5")
@archives_argument
@binary_output
@settings_options(DeltaSettings)
@click.option("--columns", metavar="PATTERNS", help="Add the deltas of these columns only.")
@shard_option
def add_deltas(
    archives: tuple[str, ...], output: str, settings: DeltaSettings, columns: str | None, shard: Shard | None
) -> None:
    """Append each column's slope, as d_NAME.

    A slope is never computed across dropped frames or NaN.
    """
    from speechtools.io.hdf5.archive_reader import open_archive
    from speechtools.io.hdf5.archive_writer import write_archive
    from speechtools.workflows.archives.transforms import add_deltas

    write_archive(add_deltas(open_archive(*archives).select_shard(shard), settings, columns=columns), output)


@command("normalize", example="speechtools normalize mfcc.h5 --per speaker --variance -o normalized.h5")
@archives_argument
@binary_output
@settings_options(NormalizeSettings)
@click.option("--columns", metavar="PATTERNS", help="Normalize these columns only.")
@utt2spk_option
@shard_option
def normalize(archives: tuple[str, ...], output: str, settings: NormalizeSettings, **options: Any) -> None:
    """Subtract the mean, and optionally scale to unit variance."""
    from speechtools.io.hdf5.archive_reader import open_archive
    from speechtools.io.hdf5.archive_writer import write_archive
    from speechtools.workflows.archives.transforms import normalize_features

    write_archive(normalize_features(open_archive(*archives), settings, **options), output)


@command(
    "merge",
    example="""
    speechtools extract-mfcc audio --shard 1/2 -o part-1.h5
    speechtools extract-mfcc audio --shard 2/2 -o part-2.h5
    speechtools merge part-*.h5 -o all.h5
    """,
)
@click.argument("archives", metavar="ARCHIVE...", nargs=-1, required=True, type=INPUT_PATH)
@binary_output
def merge(archives: tuple[str, ...], output: str) -> None:
    """Join shards, archives of different utterances, or speakers files.

    Shards may come in any order, and give exactly the archive that one job would have made. Any that is missing,
    repeated or made with other settings is named. Shards of text, such as scores, are joined with cat.
    """
    from speechtools.workflows.archives.joining import merge_files

    merge_files(archives, output)


@command("info", example="speechtools info mfcc.h5")
@click.argument("file", default="-", type=INPUT_PATH)
@text_output
@click.option("--keys", is_flag=True, help="List an archive's keys.")
@json_option
def info(file: str, output: str, keys: bool, as_json: bool) -> None:
    """Check and describe an archive or a model."""
    from speechtools.io.tables.report import write_json, write_rows
    from speechtools.workflows.archives.inspection import describe_file, format_description_rows

    report = describe_file(file, keys=keys)
    if as_json:
        write_json(report, output)
    else:
        write_rows([[key] for key in report["keys"]] if "keys" in report else format_description_rows(report), output)


@command(
    "rescale",
    example="speechtools paste f0.h5 formants.h5 | speechtools rescale --log f0 --radians 'F?,B?' -o scaled.h5",
)
@archives_argument
@binary_output
@settings_options(RescaleSettings)
@shard_option
def rescale(archives: tuple[str, ...], output: str, settings: RescaleSettings, shard: Shard | None) -> None:
    """Turn columns into logarithms or radians.

    They become log_NAME and rad_NAME, in the same order. Other columns are unchanged. The logarithm of a value
    that is not positive is NaN.
    """
    from speechtools.io.hdf5.archive_reader import open_archive
    from speechtools.io.hdf5.archive_writer import write_archive
    from speechtools.workflows.archives.transforms import rescale_columns

    write_archive(rescale_columns(open_archive(*archives).select_shard(shard), settings), output)
