"""The commands that exchange features with other programs."""

import click

from speechtools.cli.options import INPUT_PATH, OutputPath, archives_argument, binary_output, command, settings_options
from speechtools.settings.extraction import MfccSettings

TEXT_FORMATS, BINARY_FORMATS = ("csv", "tsv", "formant", "formantgrid", "pitchtier"), ("npz", "kaldi", "htk")


@command(
    "export",
    example="""
    speechtools export f0.h5 -o f0.csv
    speechtools export mfcc.h5 -o feats.ark --scp feats.scp
    speechtools export formants.h5 --format formantgrid -o for-praat
    """,
)
@archives_argument
@click.option(
    "-o", "--output", type=OutputPath(dir_okay=True), default="-", help="File or directory; else standard output."
)
@click.option(
    "--format",
    "kind",
    type=click.Choice(TEXT_FORMATS + BINARY_FORMATS, case_sensitive=False),
    help="Default: from the output's extension, or tsv.",
)
@click.option("--scp", type=OutputPath(), help="Write the index of a Kaldi archive here.")
def export(archives: tuple[str, ...], output: str, kind: str | None, scp: str | None) -> None:
    """Write tables, or NumPy, Kaldi, HTK or Praat files.

    A table has a row for each frame: key, time and the columns. The formats htk, formant, formantgrid and pitchtier
    have a file for each utterance, so their output is a directory. Praat edits a FormantGrid, and draws a Formant.
    """
    from speechtools.io.hdf5.archive_reader import open_archive
    from speechtools.workflows.archives.exporting import export_archive

    OutputPath(binary=kind in BINARY_FORMATS).check(output)
    export_archive(open_archive(*archives), output, kind, scp=scp)


@command(
    "import",
    example="""
    speechtools export mfcc.h5 -o feats.ark
    speechtools import feats.ark --preset etsi --rate 16000 -o received.h5
    """,
)
@click.argument("files", metavar="[FILE]...", nargs=-1, type=INPUT_PATH)
@binary_output
@click.option("--names", metavar="NAMES", help="The columns' names in the files' order, such as 'c1..c12,c0,logE'.")
@click.option("--like", type=INPUT_PATH, metavar="ARCHIVE", help="Take names, signatures and times from this archive.")
@click.option("--embeddings", is_flag=True, help="Read one vector per key, as the columns e1..eN.")
@settings_options(MfccSettings)
def import_(
    files: tuple[str, ...], output: str, names: str | None, like: str | None, embeddings: bool, settings: MfccSettings
) -> None:
    """Read tables, or NumPy, Kaldi, HTK or Praat files.

    FILE is a table (also openSMILE's CSV or ARFF), an .npz or .npy, a Kaldi ark or scp, an HTK file, a Praat Formant,
    FormantGrid or PitchTier, or a directory of one of these. For models to accept MFCCs as if they had been extracted
    here, say how they were made with --preset, --rate and the other options of extract-mfcc.
    """
    from speechtools.io.hdf5.archive_reader import open_archive
    from speechtools.io.hdf5.archive_writer import write_archive
    from speechtools.workflows.archives.importing import import_embeddings, import_features

    parameters = click.get_current_context().params
    has_mfcc_options = any(parameters[name] is not None for name in ("preset", *settings.to_dict(without=["step"])))
    if embeddings and (has_mfcc_options or names or parameters["step"]):
        raise click.UsageError("--embeddings takes no --names, --step or MFCC options. Remove them.")
    if has_mfcc_options and settings.rate is None:
        raise click.UsageError("MFCCs depend on the sample rate of their audio. Give --rate, such as 8000.")
    if like and (has_mfcc_options or parameters["step"]):
        raise click.UsageError("--like already says how the features were made. Give it alone.")
    mfcc, template = settings if has_mfcc_options else None, open_archive(like) if like else None
    if embeddings:
        write_archive(import_embeddings(*files, like=template), output)
    else:
        write_archive(import_features(*files, names=names, step=parameters["step"], mfcc=mfcc, like=template), output)
