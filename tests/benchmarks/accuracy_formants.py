"""Print the tables of docs/results/formants.md.

usage: python -m tests.benchmarks.accuracy_formants DATA [TABLE...]

DATA holds vowels/ (Hillenbrand et al. 1995), nonspeech/, noise/, rooms/, forensic/, an4/ and librispeech/. TABLE is one
of talkers, peers, conditions, synthetic, consistency and presence; the default is all. The peers need parselmouth, and
tclsh with Snack. A token is (samples, rate, truth), and each row of the truth is a time and the formants at that time.
"""

import subprocess
import sys
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import fftconvolve

from speechtools.features import Grid
from speechtools.frontend.formants.tracker import track_formants
from speechtools.frontend.framing import resample
from speechtools.frontend.pitch.tracker import track_pitch
from speechtools.frontend.waveform import synthesis
from speechtools.settings.extraction import FormantSettings, PitchSettings
from training import augmentation

FREQUENCIES, BANDWIDTHS, DEVIATIONS, CEILING = slice(0, 4), slice(4, 8), slice(8, 12), 12  # columns of a track
# F1 to F4 of a man at the closures of b, d, g, r and w.
CONSONANTS_HZ = [(250, 750, 2200, 3300), (250, 1700, 2650, 3500), (250, 2150, 2900, 3500), (320, 1100, 1550, 3200),
                 (300, 650, 2250, 3300)]  # fmt: skip
GROUP_INITIALS = {"men": "m", "women": "w", "children": "bg"}
PRAAT_CEILINGS_HZ = {"m": 5000, "w": 5500, "b": 6500, "g": 6500}
CONDITIONS = "clean", "white", "events", "ambient", "room", "telephone"
RATE_HZ, SNR_DB, SPEED = 16000, 10, 1.1


def run_tracker(samples, rate, preset=None, **changes):
    """Frame times, and F1..F4, B1..B4, sd_F1..sd_F4 and the ceiling."""
    settings = FormantSettings.from_preset(preset, **changes)
    grid = Grid(settings.step)
    times = grid.compute_times(np.arange(grid.count_frames(len(samples) / rate)))
    return times, track_formants(samples, rate, times, settings)


def run_praat(samples, rate, ceiling=5500):
    """Above the Nyquist frequency, the ceiling is lowered to it and the number of formants in proportion."""
    import parselmouth

    limit = min(ceiling, rate / 2)
    result = parselmouth.Sound(samples, rate).to_formant_burg(0.01, round(10 * limit / ceiling) / 2, limit)
    return result.ts(), np.array([[result.get_value_at_time(n, t) for n in (1, 2, 3)] for t in result.ts()])


def run_snack(samples, rate):
    script = "package require snack; snack::sound s -load x.wav; set f [open x w]; puts $f [join [s formant]]; close $f"
    with tempfile.TemporaryDirectory() as directory:
        soundfile.write(Path(directory, "x.wav"), samples, rate)
        subprocess.run(["tclsh"], input=script + "\n", cwd=directory, capture_output=True, text=True, check=True)
        frames = np.loadtxt(Path(directory, "x")).reshape(-1, 8)
    return 0.0245 + 0.01 * np.arange(len(frames)), frames


def read_vowels(data):
    """Key -> token. A key begins with its talker, and a talker with m, w, b or g."""
    rows = defaultdict(list)
    for line in (data / "vowels/formants.tsv").read_text().splitlines()[1:]:
        key, *numbers = line.split("\t")
        rows[key].append(numbers)
    return {
        key: (*soundfile.read(data / f"vowels/audio/{key}.flac", dtype="float32"), np.array(numbers, float))
        for key, numbers in rows.items()
    }


def split_talkers(tokens):
    """The tokens of the tuning talkers and of the held-out talkers, who alternate in sorted order."""
    talkers = sorted({key[:3] for key in tokens})
    return [{key: token for key, token in tokens.items() if key[:3] in talkers[half::2]} for half in (0, 1)]


def join_tokens(tokens, words_per_turn=6, turn_count=14):
    """The tokens joined into recordings in which the talker changes every few words."""
    tokens = [tokens[key] for key in sorted(tokens)]
    order = np.random.default_rng(0).permutation(len(tokens) // words_per_turn)
    for turns in np.split(order, range(turn_count, len(order), turn_count)):
        words = (tokens[words_per_turn * turn + word] for turn in turns for word in range(words_per_turn))
        parts, rates, truths = zip(*words, strict=True)
        starts = np.cumsum([0, *map(len, parts[:-1])]) / rates[0]
        shifted = [truth + np.array([start, 0, 0, 0]) for truth, start in zip(truths, starts, strict=True)]
        yield np.concatenate(parts), rates[0], np.concatenate(shifted)


def degrade_tokens(tokens, condition, data):
    """Key -> token in one of `CONDITIONS`. The noise categories and room responses are held out of training."""
    rng, degraded = np.random.default_rng(0), {}
    paths = {
        "events": augmentation.list_noise_files(data, held_out=True)[::3],
        "ambient": sorted(data.glob("noise/*.ogg")),
        "room": augmentation.list_room_files(data, held_out=True),
    }
    clips = [augmentation.read_audio(path, RATE_HZ) for path in paths.get(condition, [])]
    for index, (key, (samples, rate, truth)) in enumerate(tokens.items()):
        match condition:
            case "white":
                samples = augmentation.mix_at_snr(samples, rng.standard_normal(len(samples), np.float32), SNR_DB)
            case "events" | "ambient":
                clip = clips[index % len(clips)]
                start = rng.integers(len(clip) - len(samples)) if condition == "ambient" else np.abs(clip).argmax()
                noise = clip.take(np.arange(len(samples)) + start - rng.integers(len(samples)), mode="wrap")
                samples = augmentation.mix_at_snr(samples, noise, SNR_DB)
            case "room":
                response = clips[index % len(clips)]
                samples = fftconvolve(samples, response)[np.abs(response).argmax() :][: len(samples)]
            case "telephone":
                samples, rate = resample(augmentation.apply_telephone_channel(samples, rate, rng), rate, 8000), 8000
        degraded[key] = samples, rate, truth
    return degraded


def make_synthetic_vowels(group, seed, rate=RATE_HZ):
    """Vowels and the glides between them, with B1..B4 after F1..F4."""
    rng = np.random.default_rng(seed)
    voice = synthesis.sample_voice(rng, group)
    speech = synthesis.synthesize_vowels(voice, list(rng.permutation([*synthesis.VOWEL_FORMANTS_HZ])), rate, rng)
    truth = np.column_stack([speech.times, speech.formants, speech.bandwidths])
    return speech.samples, rate, truth[~np.isnan(speech.f0)]


def make_synthetic_transitions(group, seed, rate=RATE_HZ):
    """Consonants 14 dB below their vowels. The truth covers only the transitions, which take 30 to 50 ms."""
    rng = np.random.default_rng(seed)
    voice, knots, targets, time = synthesis.sample_voice(rng, group), [], [], 0
    for label in rng.permutation([*synthesis.VOWEL_FORMANTS_HZ]):
        consonant, glide = synthesis.SPEAKER_GROUPS[group][1] * rng.choice(CONSONANTS_HZ), rng.uniform(0.03, 0.05)
        knots += [time, time + 0.04, time + 0.04 + glide, time + 0.12 + glide]
        targets += 2 * [[0.2, *consonant]] + 2 * [[1, *voice.formants[label]]]
        time += 0.12 + 2 * glide
    times = np.arange(0, time, 0.0025)
    tracks = np.column_stack([np.interp(times, knots, target) for target in np.transpose(targets)])
    f0, bandwidths = voice.f0 * (1 + 0.08 * np.sin(7 * times)), np.tile(voice.bandwidths, (len(times), 1))
    samples = synthesis.render_tracks(
        times, f0, tracks[:, 1:], bandwidths, rate, amplitude=tracks[:, 0], tilt=voice.tilt, breath=voice.breath
    )
    return samples, rate, np.column_stack([times, tracks[:, 1:]])[np.gradient(tracks[:, 0]) != 0]


def interpolate_tracks(query_times, times, tracks):
    return np.column_stack([np.interp(query_times, times, track) for track in tracks.T])


def collect_pairs(tokens, tracker=run_tracker):
    """The truth, and the tracker's columns at the same times."""
    pairs = [(truth[:, 1:], interpolate_tracks(truth[:, 0], *tracker(x, rate))) for x, rate, truth in tokens]
    return tuple(map(np.concatenate, zip(*pairs, strict=True)))


def compute_errors(expected, actual):
    """For F1 to F3, the mean error in Hz, and the percentage of points that are missing or over 20% off."""
    errors, is_scored = np.abs(actual[:, :3] - expected[:, :3]), ~np.isnan(expected[:, :3])
    is_gross = is_scored & ~(errors <= 0.2 * expected[:, :3])
    return np.nanmean(errors, axis=0), 100 * is_gross.sum(axis=0) / is_scored.sum(axis=0)


def score_tokens(tokens, tracker=run_tracker):
    return compute_errors(*collect_pairs(tokens, tracker))


def compute_coverage(expected, actual):
    """For F1 to F3, the percentage of errors within two of the tracker's standard deviations."""
    z_scores = np.abs(actual[:, :3] - expected[:, :3]) / actual[:, DEVIATIONS][:, :3]
    return 100 * (z_scores <= 2).sum(axis=0) / np.isfinite(z_scores).sum(axis=0)


def compute_inconsistency(paths, tracker=run_tracker):
    """For F1 to F3, the percentage of interior voiced frames that do not scale to within 20% with the speed."""
    ratios = []
    for path in paths:
        samples, rate = soundfile.read(path, dtype="float32")
        times, tracks = tracker(samples, rate)
        grid_times = Grid().compute_times(np.arange(Grid().count_frames(len(samples) / rate)))
        is_voiced = track_pitch(samples, rate, grid_times, PitchSettings())[:, 0] > 0
        query_times = grid_times[np.convolve(is_voiced, np.ones(5), "same") == 5]
        faster = interpolate_tracks(query_times / SPEED, *tracker(resample(samples, rate * SPEED, rate), rate))
        ratios.append(faster[:, :3] / interpolate_tracks(query_times, times, tracks)[:, :3] / SPEED)
    return 100 * np.mean(~(np.abs(np.log(np.concatenate(ratios))) <= np.log(1.2)), axis=0)


def list_recordings(corpus, part, sex):
    sexes = dict(line.split() for line in (corpus / "spk2gender").read_text().splitlines())
    return [path for path in sorted((corpus / part).glob("*/*.flac")) if sexes[path.parent.name] == sex]


def compute_presence(paths):
    """For F1 to F4, the percentage of voiced frames that have a value."""
    voiced_frames = []
    for path in paths:
        samples, rate = soundfile.read(path, dtype="float32")
        times, tracks = run_tracker(samples, rate)
        voiced_frames.append(tracks[track_pitch(samples, rate, times, PitchSettings())[:, 0] > 0, FREQUENCIES])
    return 100 * np.isfinite(np.concatenate(voiced_frames)).mean(axis=0)


def print_row(name, *columns):
    cells = (" / ".join(f"{value:.{1 if max(values) > 5 else 2}f}" for value in values) for values in columns)
    print("", name, *cells, "", sep=" | ", flush=True)


def print_talkers(data):
    """Hillenbrand's vowels: mean error in Hz, and % gross"""
    tokens = read_vowels(data)
    tuning, held_out = split_talkers(tokens)
    for name, subset in ("all talkers", tokens), ("tuning talkers", tuning), ("held-out talkers", held_out):
        print_row(name, *score_tokens(subset.values()))
    print_row("the same, joined", *score_tokens(join_tokens(held_out)))
    for name, initials in GROUP_INITIALS.items():
        group = [token for key, token in held_out.items() if key[0] in initials]
        print_row(f"held-out {name}", *score_tokens(group))
        print_row("the same at 8 kHz", *score_tokens((resample(x, rate, 8000), 8000, y) for x, rate, y in group))
    print_row("all talkers, --ceiling 5500", *score_tokens(tokens.values(), partial(run_tracker, ceiling=5500)))


def print_peers(data):
    """All talkers: mean error in Hz, and % gross"""
    trackers = {"--preset esps": partial(run_tracker, preset="esps"), "Snack": run_snack, "Praat": run_praat}
    for name, tracker in trackers.items():
        print_row(name, *score_tokens(read_vowels(data).values(), tracker))


def print_conditions(data):
    """Held-out talkers: mean error in Hz, % gross, % within 2 sd, and Praat's mean error at the group's ceiling"""
    _, held_out = split_talkers(read_vowels(data))
    for condition in CONDITIONS:
        tokens = degrade_tokens(held_out, condition, data)
        pairs = collect_pairs(tokens.values())
        praat_pairs = [
            collect_pairs([token], partial(run_praat, ceiling=PRAAT_CEILINGS_HZ[key[0]]))
            for key, token in tokens.items()
        ]
        praat_errors, _ = compute_errors(*map(np.concatenate, zip(*praat_pairs, strict=True)))
        print_row(condition, *compute_errors(*pairs), compute_coverage(*pairs), praat_errors)


def print_synthetic(_):
    """Synthetic speech: mean error in Hz, and Praat's at the group's ceiling"""
    for group, (_, scale) in synthesis.SPEAKER_GROUPS.items():
        for make_token in make_synthetic_transitions, make_synthetic_vowels:
            tokens = [make_token(group, seed) for seed in range(1000, 1020)]
            expected, actual = collect_pairs(tokens)
            praat_errors, _ = score_tokens(tokens, partial(run_praat, ceiling=5000 * scale))
            print_row(f"{group}, {make_token.__name__}", compute_errors(expected, actual)[0], praat_errors)
        ratios = actual[:, BANDWIDTHS] / expected[:, BANDWIDTHS]
        print_row(f"{group}, median of measured / true bandwidth", np.nanmedian(ratios, axis=0))


def print_consistency(data):
    """Running speech: % of voiced frames that do not scale with the speed"""
    print_row("forensic/known", compute_inconsistency(sorted(data.glob("forensic/known/*/*"))))


def print_presence(data):
    """Running speech at 8 kHz: % of voiced frames with F1 to F4"""
    for corpus, sex in ("an4", "m"), ("librispeech", "m"), ("librispeech", "f"):
        print_row(f"{corpus}/test, {sex}", compute_presence(list_recordings(data / corpus, "test", sex)))


TABLES = {
    "talkers": print_talkers,
    "peers": print_peers,
    "conditions": print_conditions,
    "synthetic": print_synthetic,
    "consistency": print_consistency,
    "presence": print_presence,
}

if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(TABLES):
        sys.exit(__doc__)
    for table in sys.argv[2:] or TABLES:
        print(TABLES[table].__doc__)
        TABLES[table](Path(sys.argv[1]))
