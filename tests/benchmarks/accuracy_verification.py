"""Print the tables of docs/results/speaker-verification.md.

usage: python -m tests.benchmarks.accuracy_verification DATA OUT [TABLE...]

TABLE is peers, systems, embeddings, forensic, held_out, channel or handsets; the default is all. DATA holds
librispeech/, speechocean/, an4/, forensic/, noise/ and models/campplus.onnx. The peers need Kaldi, Snack and
onnxruntime. Files in OUT are reused.

Every table is open-set. The speakers are divided into two halves, and a non-target trial pairs speakers of different
halves. `best`, the only system whose scores depend on who else is enrolled, is built for each half separately.
"""

import subprocess
import sys
import zlib
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
import soxr
from scipy.signal import butter, fftconvolve, lfilter

from tests.benchmarks import verification_peers as peers

RECIPE = Path(__file__).resolve().parents[2] / "examples/speaker-verification"
CORPORA, RATE_HZ = ("librispeech", "speechocean"), 8000
MAIN_SYSTEMS = "best", "formants", "mfcc"
PAPER_SYSTEMS = (
    *(f"mfcc-{variant}" for variant in ("hnorm", "wmv", "no-cms", "static")),
    *(f"base{variant}" for variant in ("", "-vq", "-deltas", "-df0", "-denoised", "-hnorm", "-wmv")),
    "combined",
)


def run(*arguments):
    return subprocess.run(["speechtools", *map(str, arguments)], check=True, stdout=subprocess.PIPE, text=True).stdout


def create_link(path, source):
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.is_symlink():
        path.symlink_to(source)


def write_if_changed(path, lines):
    """An unchanged file keeps its time, so that make rebuilds nothing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists() or path.read_text() != "".join(lines):
        path.write_text("".join(lines))
    return path


def find_audio(directory):
    paths = sorted(path for path in directory.rglob("*") if path.suffix in (".flac", ".opus", ".wav"))
    return {str(path.relative_to(directory).with_suffix("")): path for path in paths}


def build_scores(name, systems, **variables):
    """Run the recipe. The default background's features and UBMs are shared between runs."""
    if "BACKGROUND" not in variables:
        (OUT / "shared/background").mkdir(parents=True, exist_ok=True)
        for file_name in "background", *(f"{system}.ubm" for system in systems):
            create_link(OUT / name / "work" / file_name, OUT / "shared" / file_name)
    variables = {"BACKGROUND": DATA / "librispeech/background", "OUT": OUT / name, "MODEL": MODEL, **variables}
    paths = [OUT / name / f"{system}.scores" for system in systems]
    subprocess.run(["make", "-s", "-C", RECIPE, *(f"{k}={v}" for k, v in variables.items()), *paths], check=True)
    return paths


def evaluate_open_set(name, systems, corpus, **variables):
    """Print the metrics of `systems` on the directory `corpus`, with enroll/, test/ and trials."""
    variables = {"ENROLL": corpus / "enroll", "TEST": corpus / "test", **variables}
    halves = {path.name: index % 2 for index, path in enumerate(sorted((corpus / "enroll").iterdir()))}
    lines = [
        f"{speaker} {key} {label}\n"
        for speaker, key, label in map(str.split, (corpus / "trials").read_text().splitlines())
        if label == "target" or halves[speaker] != halves[key.split("/")[0]]
    ]
    trials = write_if_changed(OUT / name / "trials", lines)
    paths = build_scores(name, [system for system in systems if system != "best"], TRIALS=trials, **variables)
    if "best" in systems:
        best_lines = []
        for half in 0, 1:
            directory = OUT / name / f"half{half}"
            for key, path in find_audio(variables["ENROLL"]).items():
                if halves[key.split("/")[0]] == half:
                    create_link(directory / "enroll" / f"{key}{path.suffix}", path)
            create_link(directory / "work/test", OUT / name / "work/test")
            half_trials = write_if_changed(directory / "trials", [x for x in lines if halves[x.split()[0]] == half])
            half_variables = variables | {"ENROLL": directory / "enroll", "TRIALS": half_trials}
            best_lines.append(build_scores(f"{name}/half{half}", ["best"], **half_variables)[0].read_text())
        paths.insert(0, write_if_changed(OUT / name / "best.scores", best_lines))
    print(f"\n{name}\n{run('det', *paths, '--trials', trials)}", end="", flush=True)
    return paths, trials


def print_cross_validated_cllr(paths, trials):
    for path in paths:
        run("calibrate", path, "--trials", trials, "--cross-validate", "-o", path.with_suffix(".llrs"))
    llr_paths = (path.with_suffix(".llrs") for path in paths)
    print(f"calibrated\n{run('det', *llr_paths, '--trials', trials)}", end="", flush=True)


def import_peer_features(target, audio, extract_features, *options):
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        np.savez(target.with_suffix(".npz"), **extract_features(find_audio(audio)))
        run("import", target.with_suffix(".npz"), *options, "-o", target)
    return target


def score_plain_embeddings(name, enroll_audio, test_audio, trials):
    extract_features = partial(peers.extract_plain_embeddings, model=MODEL)
    enrollment, tests = (
        import_peer_features(OUT / name / f"plain-{part}.h5", audio, extract_features, "--embeddings")
        for part, audio in (("enroll", enroll_audio), ("test", test_audio))
    )
    run("enroll", enrollment, "-o", speakers := OUT / name / "plain.speakers")
    run("verify", tests, "--speakers", speakers, "--trials", trials, "-o", scores := OUT / name / "plain.scores")
    return scores


def print_peers():
    """Kaldi's and Snack's features with the back end of `mfcc` and `base`, and the plain network with cosine."""
    for corpus in CORPORA:
        for system, extract_features in ("kaldi", peers.extract_kaldi_mfccs), ("snack", peers.extract_snack_features):
            import_peer_features(
                OUT / f"shared/background/{system}.h5", DATA / "librispeech/background", extract_features
            )
            for part in "enroll", "test":
                import_peer_features(OUT / corpus / f"work/{part}/{system}.h5", DATA / corpus / part, extract_features)
        _, trials = evaluate_open_set(corpus, ("kaldi", "snack"), DATA / corpus)
        scores = score_plain_embeddings(corpus, DATA / corpus / "enroll", DATA / corpus / "test", trials)
        print(run("det", scores, "--trials", trials), end="", flush=True)


def print_systems():
    for corpus in CORPORA:
        paths, trials = evaluate_open_set(corpus, MAIN_SYSTEMS, DATA / corpus)
        print(run("det", *paths, "--trials", trials, "--bootstrap", 500), end="")
        print_cross_validated_cllr(paths, trials)
        evaluate_open_set(corpus, PAPER_SYSTEMS, DATA / corpus)


def print_embeddings():
    for corpus in CORPORA:
        print_cross_validated_cllr(*evaluate_open_set(corpus, ["embeddings"], DATA / corpus))


def print_forensic():
    """Each half of the speakers, balanced by sex, is scored with a back end that was fitted on the other half."""
    corpus, directory = DATA / "forensic", OUT / "forensic"
    directory.mkdir(parents=True, exist_ok=True)
    sexes = dict(map(str.split, (corpus / "spk2gender").read_text().splitlines()))
    halves = {speaker: index % 2 for index, speaker in enumerate(sorted(sexes, key=lambda s: (sexes[s], s)))}
    rows = list(map(str.split, (corpus / "trials").read_text().splitlines()))
    lines = [[" ".join(r) + "\n" for r in rows if halves[r[0]] == halves[r[1].split("/")[0]] == h] for h in (0, 1)]
    trials = write_if_changed(directory / "trials", lines[0] + lines[1])
    known, calls = directory / "known.h5", directory / "questioned.h5"
    for archive, options in (known, ["--telephone"]), (calls, []):
        if not archive.exists():
            run("extract-embeddings", corpus / archive.stem, "--model", MODEL, *options, "-o", archive)
    keys = [*find_audio(corpus / "known"), *find_audio(corpus / "questioned")]
    conditions = write_if_changed(directory / "conditions", [f"{key} {key.split('/')[1][:4]}\n" for key in keys])
    paths = [score_plain_embeddings("forensic", corpus / "known", corpus / "questioned", trials)]
    backend, speakers = directory / "backend.h5", directory / "speakers.h5"
    for system, options in ("cosine", None), ("plda", []), ("plda-conditions", ["--conditions", conditions]):
        score_lines = []
        for half in 0, 1:
            if options is not None:
                training_keys = [f"{key}\n" for key in keys if halves[key.split("/")[0]] != half]
                key_list = write_if_changed(directory / "keys", training_keys)
                run("select", known, calls, "--keys", key_list, "-o", directory / "reference.h5")
                run("train-backend", directory / "reference.h5", *options, "-o", backend)
            run("enroll", known, *([] if options is None else ["--backend", backend]), "-o", speakers)
            half_trials = write_if_changed(directory / "half-trials", lines[half])
            score_lines.append(run("verify", calls, "--speakers", speakers, "--trials", half_trials))
        paths.append(write_if_changed(directory / f"{system}.scores", score_lines))
    print(f"\nforensic\n{run('det', *paths, '--trials', trials)}", end="")
    print_cross_validated_cllr(paths, trials)


def print_held_out():
    """The men of AN4, on whom nothing was tuned. Every second utterance is enrolled."""
    corpus, speakers, lines = OUT / "an4/data", sorted(path for path in DATA.glob("an4/*/*") if path.is_dir()), []
    for speaker in speakers:
        for index, path in enumerate(sorted(speaker.iterdir())):
            create_link(corpus / ("test" if index % 2 else "enroll") / speaker.name / path.name, path)
            key = f"{speaker.name}/{path.stem}"
            lines += [f"{claim.name} {key} {'non' * (claim != speaker)}target\n" for claim in speakers if index % 2]
    write_if_changed(corpus / "trials", lines)
    evaluate_open_set("an4", MAIN_SYSTEMS, corpus)


def filter_audio(source, target, apply_channel):
    for key, path in [] if target.exists() else find_audio(source).items():
        samples = apply_channel(soundfile.read(path)[0], key)
        (target / key).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(target / f"{key}.wav", 0.5 * samples / np.abs(samples).max(), RATE_HZ)
    return target


def print_channel():
    """A random frequency response, band, room and noise for each test utterance and each speaker's enrollment."""
    recordings = (soundfile.read(path, always_2d=True) for path in sorted((DATA / "noise").glob("*.ogg")))
    noises = [soxr.resample(samples.mean(axis=1), rate, RATE_HZ) for samples, rate in recordings]

    def apply_channel(samples, key, session):
        random, hertz = np.random.default_rng(zlib.crc32(f"report {session}".encode())), np.linspace(1, 4000, 1025)
        decibels = sum(random.normal(0, 3.5 / k**0.5) * np.cos(np.pi * k * hertz / 4000) for k in range(1, 9))
        band = (1 + (random.uniform(50, 300) / hertz) ** 4) * (1 + (hertz / random.uniform(3300, 4200)) ** 24)
        response = np.roll(np.fft.irfft(10 ** (decibels / 20) / np.sqrt(band)), 64)[:256]
        room = random.normal(size=1600) * np.exp(-np.arange(1600) / random.uniform(80, 300))
        room = np.append(1, room * random.uniform(0, 0.4) / np.linalg.norm(room))
        output = fftconvolve(samples, np.convolve(response, room))[64 : 64 + len(samples)]
        noise = noises[random.integers(len(noises))]
        noise = noise.take(zlib.crc32(key.encode()) % len(noise) + np.arange(len(output)), mode="wrap")
        return output + noise * output.std() / noise.std() * 10 ** (-random.uniform(15, 30) / 20)

    corpus, directory = DATA / "librispeech", OUT / "channel"
    enroll = filter_audio(corpus / "enroll", directory / "enroll", lambda x, k: apply_channel(x, k, k.split("/")[0]))
    test = filter_audio(corpus / "test", directory / "test", lambda x, key: apply_channel(x, key, key))
    evaluate_open_set("channel", (*MAIN_SYSTEMS, "base"), corpus, ENROLL=enroll, TEST=test)


def print_handsets():
    """Half of the test and background utterances pass through a narrow band and a saturating microphone."""
    corpus, directory = DATA / "librispeech", OUT / "handsets"

    def is_carbon(key):
        return zlib.crc32(key.encode()) % 2

    def apply_channel(samples, key):
        narrow = lfilter(*butter(2, [400, 2800], "bandpass", fs=RATE_HZ), samples)
        return np.tanh(narrow / (2 * narrow.std())) if is_carbon(key) else samples

    audio = {p.upper(): filter_audio(corpus / p, directory / p, apply_channel) for p in ("background", "test")}
    keys = [key for part in audio.values() for key in find_audio(part)]
    table = write_if_changed(directory / "table", [f"{k} {'carbon' if is_carbon(k) else 'electret'}\n" for k in keys])
    paths, trials = evaluate_open_set("handsets", ("mfcc", "mfcc-hnorm"), corpus, HANDSETS=table, **audio)
    run("norm-scores", paths[0], "--z-cohort", directory / "work/mfcc.cohort", "-o", directory / "mfcc-znorm.scores")
    print(run("det", directory / "mfcc-znorm.scores", "--trials", trials), end="")


if __name__ == "__main__":
    DATA, OUT = (Path(name).resolve() for name in sys.argv[1:3])
    MODEL = DATA / "models/campplus.onnx"
    for table_name in sys.argv[3:] or ["peers", "systems", "embeddings", "forensic", "held_out", "channel", "handsets"]:
        globals()[f"print_{table_name}"]()
