"""Peak memory and CPU time as the data grow, in Markdown: `python -m tests.benchmarks.memory`."""

import tempfile

from tests.benchmarks.inputs import INPUT_DIRECTORY, SPEAKER_PIPELINE, resolve_inputs
from tests.benchmarks.process import measure_process

CORPORA = "{10h.scp}", "{100h.scp}", "{100000-short.scp}"
EXTRACTORS = "extract-mfcc", "get-f0", "track-formants"
# Each step may use the outputs of earlier steps in $D.
STEPS = {
    "extract-mfcc": "extract-mfcc --preset speaker $AUDIO -o $D/mfcc.h5",
    "get-f0": "get-f0 $AUDIO -o $D/f0.h5",
    "track-formants": "track-formants $AUDIO",
    "paste": "paste $D/mfcc.h5 $D/f0.h5",
    "select": "select $D/mfcc.h5 --speech",
    "add-deltas": "add-deltas $D/mfcc.h5",
    "normalize": "normalize $D/mfcc.h5 --per speaker",
    "merge": "merge $D/mfcc.h5",
    "export": "export $D/mfcc.h5 --format kaldi",
    "the speaker pipeline": f"merge $D/mfcc.h5 | {SPEAKER_PIPELINE} -o $D/speech.h5",
    "train-gmm, 1024 x 38": "train-gmm $D/speech.h5 --components 1024",
}


def format_usage(command):
    usage = measure_process(resolve_inputs(command), core_count=2)
    return f"{usage.peak_megabytes:.0f} MB, {usage.cpu_seconds:.1f} s"


def main():
    columns = []
    for corpus in map(resolve_inputs, CORPORA):
        with tempfile.TemporaryDirectory(dir=INPUT_DIRECTORY) as directory:
            columns.append(
                [format_usage(f"AUDIO={corpus} D={directory}; speechtools {step}") for step in STEPS.values()]
            )
    print("| Command | 10 h | 100 h | 100,000 files of 1 s |\n|---|---|---|---|")
    for row in zip(STEPS, *columns, strict=True):
        print("|", " | ".join(row), "|")
    print("\n| Job | Memory and CPU time |\n|---|---|")
    for command in EXTRACTORS:
        usage = format_usage(f"speechtools {command} {{3h-48k-long.scp}}")
        print(f"| {command}, one recording of 3 h at 48 kHz | {usage} |")
    print(f"| det, 10 million trials | {format_usage('speechtools det {10m.scores} --trials {10m.trials}')} |")


if __name__ == "__main__":
    main()
