"""Print the tables of docs/results/forensic-comparison.md.

usage: python -m tests.benchmarks.accuracy_forensic DATA OUT [embeddings] [gmm]

Each sex is split into groups of three or four case speakers, and the other speakers of that sex are the reference.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import soundfile
import soxr

from speechtools.evaluation.detection import DetCurve

DATA, OUT = Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve()
CALLS = DATA / "forensic"
SYSTEMS = {"embeddings": ["--model", DATA / "models/campplus.onnx"], "gmm": ["--system", "gmm"]}
GROUP_SIZE = 4
SEXES = dict(map(str.split, (CALLS / "spk2gender").read_text().splitlines()))
SPEECH_SPANS = {
    key: (float(start), float(end)) for key, _, start, end in map(str.split, (CALLS / "speech_segments").open())
}


def write_list(name, paths):
    """Each key is the file's directory and stem."""
    (OUT / name).write_text("".join(f"{path.parent.name}/{path.stem} {path}\n" for path in paths))
    return OUT / name


def find_audio(condition, speakers):
    return [path for speaker in speakers for path in sorted((CALLS / condition / speaker).iterdir())]


def write_half_seconds(speakers):
    """Half a second from the middle of each call's speech."""
    for path in find_audio("questioned", speakers):
        samples, rate = soundfile.read(path)
        start = round(np.mean(SPEECH_SPANS[f"{path.parent.name}/{path.stem}"]) * rate)
        (output := OUT / path.parent.name / f"{path.stem}-half.wav").parent.mkdir(exist_ok=True)
        soundfile.write(output, samples[start : start + rate // 2], rate)
        yield output


def run_compare(system, case_speakers, reference_speakers, extra_audio=()):
    lists = {
        "known": find_audio("known", case_speakers),
        "questioned": [*find_audio("questioned", case_speakers), *extra_audio],
        "reference-known": find_audio("known", reference_speakers),
        "reference-questioned": find_audio("questioned", reference_speakers),
    }
    options = [word for role, paths in lists.items() for word in (f"--{role}", write_list(f"{role}.scp", paths))]
    command = ["speechtools", "compare", *options, *SYSTEMS[system], "--cache-directory", OUT / "cache", "--json"]
    return json.loads(subprocess.run([*command, "--bootstrap", "20"], capture_output=True, check=True).stdout)


def write_non_speech():
    """Every fourth clip, at the rate of the calls so that its bandwidth is no cause for NA."""
    (OUT / "non-speech").mkdir(exist_ok=True)
    for index, path in enumerate(sorted((DATA / "nonspeech").glob("*/*"))[::4]):
        samples, rate = soundfile.read(path)
        soundfile.write(output := OUT / f"non-speech/{index}.wav", soxr.resample(samples, rate, 8000), 8000)
        yield output


def print_row(name, trials, get_ratio=lambda trial: trial):
    """NA counts as a ratio of 1."""
    llrs = np.array([get_ratio(trial)["llr"] for trial in trials], float)
    labels = np.array([trial["key"].startswith(f"{trial['speaker']}/") for trial in trials])
    curve = DetCurve.from_scores(np.nan_to_num(llrs), labels)
    print(
        f"| {name} | {labels.sum()}, {np.sum(~labels)} | {100 * curve.compute_eer():.1f} | {curve.compute_cllr():.3f} "
        f"| {curve.compute_min_cllr():.3f} | {np.sum(llrs[~labels] > np.log(100))} | {np.isnan(llrs).sum()} |",
        flush=True,
    )


def get_true_duration(trial):
    return round(np.ptp(SPEECH_SPANS[trial["key"]]))


def main(systems):
    OUT.mkdir(parents=True, exist_ok=True)
    non_speech = list(write_non_speech())
    print("| Trials | Same, different speaker | EER % | Cllr | minCllr | Different speaker, LR > 100 | NA |")
    for system in systems:
        trials = []
        for sex in "fm":
            speakers = sorted(speaker for speaker in SEXES if SEXES[speaker] == sex)
            group_count = -(-len(speakers) // GROUP_SIZE)
            for index in range(group_count):
                group = speakers[index::group_count]
                extra_audio = [*write_half_seconds(group), *(non_speech if index == 0 else ())]
                trials += run_compare(system, group, sorted(set(speakers) - set(group)), extra_audio)["trials"]
        calls = [trial for trial in trials if trial["key"] in SPEECH_SPANS]
        print_row(f"{system}, all", calls)
        for sex in "fm":
            print_row(f"{system}, {sex}", [trial for trial in calls if SEXES[trial["speaker"]] == sex])
        for duration in sorted(set(map(get_true_duration, calls))):
            print_row(f"{system}, {duration} s", [trial for trial in calls if get_true_duration(trial) == duration])
        print_row(f"{system}, 0.5 s", [trial for trial in trials if trial["key"].endswith("-half")])
        print_row("F0 and formants", calls, lambda trial: trial["phonetic"])
        llrs = np.array([trial["llr"] for trial in trials if trial["key"].startswith("non-speech/")], float)
        highest = np.exp(np.nanmax(llrs, initial=-np.inf))
        print(f"Non-speech: {np.isnan(llrs).sum()} of {len(llrs)} trials are NA; the highest ratio is {highest:.2g}.")


if __name__ == "__main__":
    main(sys.argv[3:] or SYSTEMS)
