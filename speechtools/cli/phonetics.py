"""The commands that turn tracks into token tables and figures."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from speechtools.cli.options import (
    INPUT_PATH,
    archives_argument,
    binary_output,
    channel_option,
    command,
    json_option,
    only_option,
    settings_options,
    text_output,
    tier_option,
)
from speechtools.keys import AUDIO_SUFFIXES
from speechtools.settings.base import format_flag
from speechtools.settings.phonetics import MeasureSettings, PlotSettings

# The option that selects each kind of figure -> the options that apply to it, beside --columns and --title.
FIGURE_OPTIONS = {
    "tracks": ("archives", "audio", "key", "segments", "tier", "channel", "names"),
    "tokens": ("archives", "audio", "key", "only", "ceiling", "channel"),
    "vowels": ("only", "by", "group", "trajectories"),
    "contours": ("only", "by", "group", "ylabel"),
    "curves": ("ylabel",),
}


def _reject_non_archives(archives: tuple[str, ...], remedy: str) -> None:
    for name in archives:
        if Path(name).is_dir() or name.lower().endswith((*AUDIO_SUFFIXES, ".textgrid", ".csv", ".tsv")):
            raise click.UsageError(f"{name} is not a feature archive, as from track-formants or get-f0. {remedy}.")


def _parse_ceilings(_: click.Context, __: click.Parameter, text: str | None) -> list[float] | None:
    return None if text is None else [click.FLOAT(item) for item in text.split(",")]


@command(
    "measure",
    example="speechtools measure formants.h5 f0.h5 --segments audio --only vowels --at 20,50,80 -o vowels.csv",
)
@archives_argument
@text_output
@click.option(
    "--segments", type=INPUT_PATH, help="A TextGrid, a directory of them, or a table of key, recording, start, end."
)
@tier_option
@click.option("--word-tier", metavar="NAME", help="Tier that gives each token's word; else `words`, if there is one.")
@only_option
@click.option("--min-duration", type=click.FloatRange(0), default=0, metavar="SECONDS", help="Omit shorter tokens.")
@click.option(
    "--at",
    metavar="POINTS",
    default="50",
    help="Percentages of a token, ranges such as 0:100:10, mean, median, min, max or sd.  [default: 50]",
)
@click.option("--columns", metavar="PATTERNS", help="Measure these columns only, such as 'F[1-3],f0'.")
@settings_options(MeasureSettings)
@click.option("--labels", type=INPUT_PATH, help="Table of key and label, for segments that come from a table.")
@click.option(
    "--utt2spk",
    type=INPUT_PATH,
    help="Table of recording or key, and speaker; else the first directory, or the recording.",
)
@click.option(
    "--join-tier", "join_tiers", metavar="NAME", multiple=True, help="Add this tier's label as a column. Repeatable."
)
@click.option("--speaker-table", type=INPUT_PATH, help="Add the columns of this table, which has a row per speaker.")
@click.option(
    "--corrections",
    type=INPUT_PATH,
    metavar="ARCHIVE",
    multiple=True,
    help="Tracks of some tokens or recordings that override those of ARCHIVE. Repeatable; the last one wins.",
)
@click.option("--long", is_flag=True, help="Write a row for each token and point, as for ggplot.")
@click.option("--csv", is_flag=True, help="Write CSV, as for an output named .csv; else tabs separate the cells.")
@json_option
def measure(
    archives: tuple[str, ...],
    output: str,
    settings: MeasureSettings,
    long: bool,
    csv: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Write a table with a row for each token.

    A row has the token's key, file, speaker, label, neighbors, word and times, then each column at each point, as
    F1_50, then stress, overlap with other speakers and an outlier score. An undefined value is NA. The tier is
    `phones`, or the only one, unless --tier names another. Without --segments each utterance is a token.
    """
    from speechtools.workflows.corpus.labels import TokenSelection
    from speechtools.workflows.phonetics.measurement import measure_archives, open_column_groups

    _reject_non_archives(archives, "Give TextGrids with --segments")
    if output.lower().endswith((".xlsx", ".xls", ".ods")):
        raise click.UsageError(f"{output} would not be a workbook. End its name in .csv, which spreadsheets open.")
    selection = TokenSelection(**{field.name: options.pop(field.name) for field in fields(TokenSelection)})
    table = measure_archives(open_column_groups(*archives), selection, settings, **options)
    table.write(output, long=long, csv=csv, as_json=as_json)


@command(
    "plot",
    example="""
    speechtools plot formants.h5 f0.h5 --audio audio --key "$(speechtools info --keys f0.h5 | sed -n 1p)" -o tracks.png
    speechtools measure formants.h5 --segments audio --only vowels --lobanov | speechtools plot --vowels - -o chart.pdf
    """,
)
@archives_argument
@binary_output
@click.option("--audio", type=INPUT_PATH, help="Recording, directory or list from which to draw spectrograms.")
@click.option("--key", metavar="PATTERNS", help="Recording, utterance or token to draw. Several give overlaid tracks.")
@click.option("--segments", type=INPUT_PATH, help="Show the tiers of this TextGrid, or of the key's in this directory.")
@tier_option
@channel_option
@click.option("--names", metavar="NAMES", help="The archives' names in the legend, such as 'tracked,predicted'.")
@click.option(
    "--tokens", type=INPUT_PATH, metavar="TABLE", help="Draw a contact sheet of a table from `measure`, outliers first."
)
@click.option(
    "--ceiling",
    metavar="HZ,...",
    callback=_parse_ceilings,
    help="With --tokens, also track with these formant ceilings.",
)
@click.option("--vowels", type=INPUT_PATH, metavar="TABLE", help="Draw the vowel chart of a table from `measure`.")
@click.option("--trajectories", metavar="LABELS", help="Draw these vowels as arrows, such as 'AY,AW,OY' or '*'.")
@click.option(
    "--contours", type=INPUT_PATH, metavar="TABLE", help="Draw each label's mean contour in a table from `measure`."
)
@only_option
@click.option("--by", metavar="COLUMN", help="Draw a panel for each value of this column, such as speaker.")
@click.option("--group", metavar="COLUMN", help="Column that defines the vowels or contours; else label.")
@click.option("--curves", type=INPUT_PATH, metavar="TABLE", help="Draw a table's columns against its first.")
@click.option("--ylabel", help="Label of the y axis of curves or contours.")
@click.option("--columns", metavar="PATTERNS", help="Columns to draw; else the formants and f0, or all curves.")
@click.option("--title", default="", help="Text above the figure.")
@settings_options(PlotSettings)
def plot(output: str, settings: PlotSettings, **options: Any) -> None:
    """Draw spectrograms, tracks, contact sheets, vowel charts and contours.

    The formants of each ARCHIVE are drawn over the spectrogram of --audio, and F0 below it. With --tokens, --vowels,
    --contours or --curves the figure comes from a table. The output's suffix selects PNG, SVG or PDF.
    """
    from speechtools.io.hdf5.archive_reader import open_archive
    from speechtools.io.hdf5.stdin_probe import is_archive_on_stdin
    from speechtools.workflows.phonetics.charts import plot_contours, plot_curves, plot_vowels

    _reject_non_archives(options["archives"], "Give it with --audio, --segments, --tokens, --vowels or --curves")
    options = {name: value for name, value in options.items() if value not in (None, ())}
    kind = next((name for name in FIGURE_OPTIONS if name in options), "tracks")
    table = options.pop(kind, None)
    if invalid := [name for name in options if name not in (*FIGURE_OPTIONS[kind], "columns", "title")]:
        invalid_name = "ARCHIVE" if invalid[0] == "archives" else format_flag(invalid[0])
        raise click.UsageError(
            f"{invalid_name} does not apply to {format_flag(kind) if table else 'a plot of tracks'}."
        )
    sources = options.pop("archives", ())
    if kind == "tracks":
        from speechtools.workflows.phonetics.track_plots import plot_tracks

        if isinstance(options.get("channel"), dict):
            raise click.UsageError("A plot of tracks shows one channel. Give --channel a number.")
        if not sources and ("audio" not in options or (options["audio"] != "-" and is_archive_on_stdin())):
            sources = ("-",)
        plot_tracks([open_archive(source) for source in sources], output, settings, **options)
    elif kind == "tokens":
        from speechtools.workflows.phonetics.token_review import plot_tokens

        if "audio" not in options:
            raise click.UsageError("--tokens draws spectrograms. Give the recordings with --audio.")
        plot_tokens(table, output, settings, archives=[open_archive(source) for source in sources], **options)
    else:
        plotters: dict[str, Any] = {"vowels": plot_vowels, "contours": plot_contours, "curves": plot_curves}
        plotters[kind](table, output, settings, **options)
