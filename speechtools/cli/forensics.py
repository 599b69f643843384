"""The command that compares known and questioned recordings."""

from pathlib import Path
from typing import Any

import click

from speechtools.cli.options import (
    INPUT_PATH,
    Decorator,
    OutputPath,
    command,
    compose_decorators,
    embedding_model_option,
    jobs_option,
    json_option,
    settings_options,
    text_output,
)
from speechtools.settings.base import format_flag
from speechtools.settings.forensics import CompareSettings

ROLES = {
    "known": "Recordings of the known speakers",
    "questioned": "Recordings whose speaker is in question",
    "reference_known": "Other speakers, recorded like the known ones",
    "reference_questioned": "The same other speakers in other sessions, recorded like the questioned ones",
}
SELECTORS = "segments", "tier", "only", "channel"


def _make_role_options(role: str) -> Decorator:
    flag = format_flag(role)
    return compose_decorators(
        click.option(flag, type=INPUT_PATH, metavar="AUDIO", required=True, multiple=True, help=f"{ROLES[role]}."),
        click.option(f"{flag}-segments", type=INPUT_PATH, help="TextGrids or a table, to select one speaker."),
        click.option(f"{flag}-tier", metavar="NAME", help="That speaker's tier."),
        click.option(f"{flag}-only", metavar="LABELS", help="That speaker's labels on the tier."),
        click.option(f"{flag}-channel", type=click.IntRange(1), metavar="N", help="That speaker's channel."),
    )


@command(
    "compare",
    example="""
    speechtools synthesize --speakers 11 --recordings 3 --rate 8000 -o study
    mkdir known && for s in study/audio/*; do mkdir known/${s##*/} && mv $s/01.wav known/${s##*/}; done
    mv known/s01 suspect && mv study/audio/s01 calls
    speechtools compare --system gmm --known suspect/01.wav --questioned calls \\
      --reference-known known --reference-questioned study/audio --no-cache --report case.html
    """,
)
@compose_decorators(*map(_make_role_options, ROLES))
@text_output
@click.option("--report", type=OutputPath(), help="Write a self-contained HTML report to this file.")
@json_option
@embedding_model_option
@settings_options(CompareSettings)
@click.option(
    "--utt2spk", type=INPUT_PATH, help="Table of key and speaker, for the known and the reference recordings."
)
@click.option("--allow-pipes", is_flag=True, help="Run the shell commands in an .scp list.")
@click.option(
    "--cache-directory", type=click.Path(file_okay=False, path_type=Path), help="Else ~/.cache/speechtools-references."
)
@click.option(
    "--cache/--no-cache", default=True, help="Keep the reference's measurements for later cases.  [default: true]"
)
@jobs_option
def compare(
    output: str,
    report: str | None,
    as_json: bool,
    settings: CompareSettings,
    allow_pipes: bool,
    cache: bool,
    **options: Any,
) -> None:
    """Compute a validated likelihood ratio for a forensic case.

    Each line is a known speaker, a questioned recording and the natural logarithm of the likelihood ratio, or NA if
    there is no evidence. The ratio is calibrated on, and bounded by, all pairs of the two reference sets. A speaker
    is a key's first directory. Each AUDIO option may be repeated.
    """
    from speechtools.workflows.corpus.sources import find_corpus
    from speechtools.workflows.forensics.cache import get_default_cache_directory
    from speechtools.workflows.forensics.case import RecordingSets
    from speechtools.workflows.forensics.comparison import compare_speakers
    from speechtools.workflows.forensics.outputs import write_comparison

    corpora = [
        find_corpus(*options.pop(role), allow_pipes=allow_pipes, **{s: options.pop(f"{role}_{s}") for s in SELECTORS})
        for role in ROLES
    ]
    directory = options.pop("cache_directory") or get_default_cache_directory()
    comparison = compare_speakers(
        RecordingSets(*corpora), settings, cache_directory=directory if cache else None, **options
    )
    write_comparison(comparison, output, report=report, as_json=as_json)
