"""The style of every figure, and saving in the format that the output's suffix selects."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from speechtools.errors import SettingError
from speechtools.io.filesystem.atomic_file import PathOrStdio, open_atomic_output

# Dates are omitted so that the output is reproducible.
FORMAT_METADATA: dict[str, dict[str, None]] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}
# The Okabe-Ito palette, which is safe for color vision deficiencies.
COLORS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999933"
SCREEN_DPI, PRINT_DPI = 150, 300
STYLE: Any = {
    "text.parse_math": False,  # `$` occurs in X-SAMPA labels
    "text.usetex": False,
    "svg.hashsalt": "speechtools",
    "pdf.fonttype": 42,
    "font.size": 10,
    "legend.frameon": False,
    "grid.color": "0.88",
    "axes.axisbelow": True,
    "axes.prop_cycle": cycler(linestyle=["-", "--", ":"]) * cycler(color=COLORS),
}


def get_image_format(target: PathOrStdio) -> str:
    image_format = "png" if target == "-" else Path(target).suffix.lower().removeprefix(".")
    if image_format not in FORMAT_METADATA:
        raise SettingError(f"{target} has no known image suffix. End its name in .png, .svg or .pdf.")
    return image_format


@contextmanager
def create_figure(target: PathOrStdio, width: float, height: float, title: str = "") -> Iterator[Figure]:
    """A figure of `width` by `height` inches, which is saved to `target` when the block exits."""
    image_format = get_image_format(target)
    with matplotlib.rc_context(STYLE):
        figure = Figure((width, height), dpi=SCREEN_DPI, layout="constrained")
        if title:
            figure.suptitle(title)
        yield figure
        with open_atomic_output(target) as file:
            dpi = SCREEN_DPI if image_format == "png" else PRINT_DPI
            figure.savefig(file, format=image_format, metadata=FORMAT_METADATA[image_format], dpi=dpi)


def save_pdf_pages(target: PathOrStdio, width: float, height: float, pages: Sequence[Callable[[Figure], None]]) -> None:
    """A PDF with one page of `width` by `height` inches for each drawing function in `pages`."""
    from matplotlib.backends.backend_pdf import PdfPages

    metadata = FORMAT_METADATA["pdf"]
    with matplotlib.rc_context(STYLE), open_atomic_output(target) as file, PdfPages(file, metadata=metadata) as pdf:
        for draw_page in pages:
            draw_page(figure := Figure((width, height), dpi=SCREEN_DPI))
            pdf.savefig(figure)
