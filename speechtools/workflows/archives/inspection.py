"""info: a description of an archive or a model."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from speechtools.features import Header
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.io.filesystem.readers import get_display_name, open_input
from speechtools.io.hdf5.container import (
    FILE_KINDS,
    FORMAT_PREFIX,
    HEADER_DATASETS,
    open_container,
    read_dataset,
    read_header,
)

READ_BYTES = 1 << 22


def describe_file(source: PathOrStdio, *, keys: bool = False) -> dict[str, Any]:
    """A JSON-serializable report. Every dataset is read, so corruption anywhere in the file is detected."""
    with open_input(source) as file, open_container(file, get_display_name(source), list(FILE_KINDS)) as (root, kind):
        header = read_header(root)
        report: dict[str, Any] = {"format": FORMAT_PREFIX + kind, "version": int(root.attrs["version"])}
        for dataset in root.values():
            block_rows = max(1, READ_BYTES * len(dataset) // max(1, dataset.nbytes))
            for start in range(0, len(dataset), block_rows):
                dataset[start : start + block_rows]
        if kind == "features":
            row_count = len(root["frames"])
            report |= {
                "utterances": len(root["keys"]),
                "frames": row_count,
                "seconds": round(row_count * header.grid.step, 6),
            }
            if keys:
                report["keys"] = read_dataset(root, "keys")
        else:
            report["arrays"] = {name: list(root[name].shape) for name in root if name not in HEADER_DATASETS}
    return report | _describe_header(header)


def _describe_header(header: Header) -> dict[str, Any]:
    return {
        "first_frame_time": header.grid.first,
        "frame_step": header.grid.step,
        "columns": header.names,
        "units": {column.name: column.unit for column in header.columns if column.unit},
        "signatures": {column.name: column.signature for column in header.columns},
        "frame_filters": [asdict(frame_filter) for frame_filter in header.selection.frame_filters],
        "shard": header.shard and str(header.shard),
        "skipped": header.skipped,
        "history": header.history,
    }


def format_description_rows(report: dict[str, Any]) -> Iterator[tuple[object, ...]]:
    """The rows of the text report, which omits the signatures."""
    for name, value in report.items():
        match name:
            case "columns":
                yield name, " ".join(value)
            case "units":
                for unit in dict.fromkeys(value.values()):
                    yield f"in {unit}", " ".join(column for column in value if value[column] == unit)
            case "arrays":
                yield from (("array", array, " x ".join(map(str, shape))) for array, shape in value.items())
            case "skipped":
                yield from ((name, key, reason) for key, reason in value.items())
            case "frame_filters":
                yield from (("frame_filter", *filter(None, frame_filter.values())) for frame_filter in value)
            case "history":
                yield from ((name, line) for line in value)
            case _ if name != "signatures" and value is not None:
                yield name, str(value)
