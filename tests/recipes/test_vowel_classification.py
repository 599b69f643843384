from pathlib import Path

RECIPE = Path(__file__).parents[2] / "examples" / "vowel-classification"


def read_rows(path):
    return [line.split() for line in path.read_text().splitlines()]


def test_recipe_meets_accuracy_targets_on_unseen_talkers(data, tmp_path, run):
    """Every second talker is trained on, and every fourth is tested."""
    source = data / "vowels"
    speakers, expected = dict(read_rows(source / "utt2spk")), dict(read_rows(source / "utt2label"))
    talkers = sorted(set(speakers.values()))
    for name, split_talkers, lists in ("train", talkers[::2], ["utt2label"]), ("test", talkers[1::4], []):
        (tmp_path / name / "audio").mkdir(parents=True)
        keys = {key for key, talker in speakers.items() if talker in split_talkers}
        for key in keys:
            (tmp_path / name / "audio" / f"{key}.flac").symlink_to(source / "audio" / f"{key}.flac")
        for table in "segments", "utt2spk", *lists:
            rows = [" ".join(row) + "\n" for row in read_rows(source / table) if row[0] in keys]
            (tmp_path / name / table).write_text("".join(rows))
    make = f"make -C {RECIPE} TRAIN=$PWD/train TEST=$PWD/test OUT=$PWD/out"
    run(f"{make} -j2 paper best")
    for name, target in ("paper", 0.75), ("best", 0.946):
        predicted = dict(read_rows(tmp_path / "out" / f"{name}.labels"))
        assert predicted.keys() == keys
        assert sum(predicted[key] == expected[key] for key in keys) / len(keys) > target

    run(f"{make} -q paper best && touch test/utt2spk && {make} -q paper")
    run(f"{make} -q best", 1)
