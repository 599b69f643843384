"""The selection of a file of release 1.0.0, which records it only as the command lines of its history."""

import shlex
from collections import defaultdict
from dataclasses import replace

from speechtools.features import Header, Step
from speechtools.selection import DROP_EDGES_FILTER, INPUT_FILTERS_KEY, FrameFilter, Selection

SOURCE_COMMANDS = {"extract-mfcc", "get-f0", "track-formants", "import", "synthesize"}
BACKGROUND_MODEL_COMMANDS = {"train-gmm", "start-gmm", "update-gmm", "train-vq"}
NEIGHBOR_DEPENDENT_COMMANDS = {"add-deltas", "normalize"}


def restore_selection(header: Header) -> Header:
    """`header` with the selection, and the filters in its signatures, that this release would have written."""
    command_lines = [shlex.split(line) for line in header.history]
    # The history of a speakers file is that of its background model, and then that of the enrollment features.
    if command_lines and command_lines[-1][0] == "enroll":
        model_ends = [index + 1 for index, words in enumerate(command_lines) if words[0] in BACKGROUND_MODEL_COMMANDS]
        command_lines = command_lines[max(model_ends, default=0) :]

    selection, channels = Selection(has_unknown_filters=any(words[0] == "import" for words in command_lines)), []
    input_filters: dict[str, set[tuple[str, ...]]] = defaultdict(set)
    for command, *arguments in command_lines:
        # Each word maps to the next one, which is its value if the word is an option that takes one.
        options = dict(zip(arguments, [*arguments[1:], ""], strict=False))
        input_filters[command].add(tuple(selection.filter_commands))
        if command in SOURCE_COMMANDS:
            channels.append(int(options["--channel"]) if "--channel" in options else None)
        if "--segments" in options:
            selection = replace(selection, is_segmented=True)
        if "--match" in options or "--keys" in options:
            selection = replace(selection, is_subset=True)
        if "--where" in options:
            selection = selection.add_filters(FrameFilter.from_condition(options["--where"]))
        if "--speech" in options:
            selection = selection.add_filters(FrameFilter.from_detector("energy"))
        if "--drop-edges" in options:
            selection = selection.add_filters(DROP_EDGES_FILTER)

    def restore_step(step: Step) -> Step:
        command, settings = step
        if command not in NEIGHBOR_DEPENDENT_COMMANDS:
            return step
        if input_filters[command] == {()} and not selection.has_unknown_filters:
            return step
        # paste and merge flatten several histories into one, which loses the order of their commands.
        is_determined = len(channels) == 1 and len(input_filters[command]) == 1 and not selection.has_unknown_filters
        return command, {**settings, INPUT_FILTERS_KEY: list(*input_filters[command]) if is_determined else None}

    selection = replace(selection, has_mixed_channels=len(set(channels)) > 1)
    return replace(
        header,
        columns=tuple(replace(c, signature=tuple(map(restore_step, c.signature))) for c in header.columns),
        selection=replace(selection, channel=channels[0] if len(set(channels)) == 1 else None),
    )
