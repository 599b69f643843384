"""Writing a feature archive. Its bytes depend on the features alone, not on how they are divided into blocks."""

from dataclasses import replace

import numpy as np

from speechtools.errors import InputError, format_truncated_list
from speechtools.features import BlockStream, Stream, Utterance
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.io.hdf5.container import create_container, write_dataset, write_header
from speechtools.io.hdf5.row_dataset import RowAppender
from speechtools.keys import find_duplicates


def write_archive(features: Stream | BlockStream, target: PathOrStdio) -> None:
    """Store `features` at `target`, which is left as it was if anything fails."""
    keys: list[str] = []
    recordings: list[str] = []
    offsets = [0]
    with create_container(target, "features") as (root, output):
        frames = RowAppender(root, "frames", np.float32, len(features.header.columns))
        frame_index = RowAppender(root, "frame_index", np.int32)
        for item in features.blocks if isinstance(features, BlockStream) else features.utterances:
            if isinstance(item, Utterance):
                keys.append(item.key)
                recordings.append(item.recording)
                offsets.append(offsets[-1] + len(item.frames))
            else:
                keys += item.keys
                recordings += item.recordings
                offsets += (item.offsets[1:] + np.int64(offsets[-1])).tolist()
            frames.append(item.frames)
            frame_index.append(item.frame_index)
            output.check()
        if duplicates := find_duplicates(keys):
            raise InputError(
                f"The keys {format_truncated_list(duplicates)} occur more than once. Give each utterance its own key."
            )
        frames.finish()
        frame_index.finish()
        write_dataset(root, "keys", keys)
        write_dataset(root, "recordings", recordings)
        write_dataset(root, "offsets", np.array(offsets, np.int64))
        write_header(root, replace(features.header, skipped={**features.header.skipped, **features.skipped}))
