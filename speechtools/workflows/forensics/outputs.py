"""The files that compare writes."""

from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.io.tables.report import write_json, write_rows
from speechtools.workflows.forensics.comparison import Comparison
from speechtools.workflows.forensics.summary import summarize_comparison


def write_comparison(comparison: Comparison, output: PathOrStdio, *, report: PathOrStdio | None, as_json: bool) -> None:
    summary = summarize_comparison(comparison)
    if report is not None:
        from speechtools.workflows.forensics.html_report import write_html_report

        write_html_report(comparison, summary, report)
    if as_json:
        write_json(summary, output)
    else:
        write_rows(([trial["speaker"], trial["key"], trial["llr"]] for trial in summary["trials"]), output)
