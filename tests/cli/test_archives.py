import json

import numpy as np

from speechtools import open_archive
from speechtools.features import Column, Header, Shard, Stream, Utterance
from speechtools.io.hdf5.archive_writer import write_archive


def test_shards_merge_to_the_bytes_of_one_job(run, demo):
    pipeline = "speechtools add-deltas | speechtools select --speech"
    run(f"""
        speechtools extract-mfcc audio/s01 -j 1 | {pipeline} > whole.h5
        for i in 1 2 3 4 5; do speechtools extract-mfcc audio/s01 --shard $i/5 -j 2 | {pipeline} -o $i.h5; done
        speechtools merge 5.h5 3.h5 1.h5 2.h5 4.h5 | cmp - whole.h5
        speechtools extract-mfcc audio/s01 --shard 5/5 --bands 24 | {pipeline} -o other.h5
    """)
    expected_errors = {
        "[1-4].h5": "'5/5' missing",
        "[1-5].h5 2.h5": "2/5 is repeated",
        "[1-4].h5 other.h5": "--bands 24",
    }
    for files, message in expected_errors.items():
        assert message in run(f"speechtools merge {files} -o x.h5", 1).stderr


def test_paste_joins_by_frame_number(run, demo):
    run("speechtools select f0.h5 --where 'f0>0' | speechtools paste mfcc.h5 - -o joined.h5")
    joined, mfcc, f0 = (open_archive(demo / f"{name}.h5") for name in ("joined", "mfcc", "f0"))
    for key in f0:
        voiced = f0[key][:, 0] > 0
        np.testing.assert_array_equal(joined[key], np.hstack([mfcc[key], f0[key]])[voiced])
        np.testing.assert_array_equal(joined.times(key), f0.times(key)[voiced])
    assert (
        "lacks 's02/01'" in run("speechtools select f0.h5 --match 's01/*' | speechtools paste mfcc.h5 - -o x", 1).stderr
    )


def test_per_speaker_normalization_pools_utterances(run, demo):
    run("speechtools normalize mfcc.h5 --per speaker --variance -o n.h5")
    archive = open_archive(demo / "n.h5")
    frames = np.vstack([archive[f"s03/0{n}"] for n in range(1, 5)])
    np.testing.assert_allclose([frames.mean(axis=0), frames.std(axis=0) - 1], 0, atol=1e-4)


def test_info_reports_history(run, demo):
    report = json.loads(run("speechtools select mfcc.h5 --columns logE | speechtools info --json").stdout)
    assert report["history"] == ["extract-mfcc --rate 16000", "select --columns logE"]
    assert (report["utterances"], report["columns"]) == (32, ["logE"])


def test_match_prefers_literal_key_to_pattern(run, demo):
    run("for name in 'call [1]' 'call 1' 'Li, Na'; do cp audio/s01/01.wav \"$name.wav\"; done")
    run("speechtools extract-mfcc *.wav -o calls.h5")
    for name, key in ("call [1]", "call [1]"), ("Li, Na.wav", "Li, Na"), ("call [0-9]", "call 1"):
        assert run(f"speechtools select calls.h5 --match '{name}' | speechtools info --keys").stdout == f"{key}\n"


def test_merge_of_more_shards_than_file_descriptors(run, tmp_path):
    shard_count = 150
    for index in range(1, shard_count + 1):
        header = Header((Column("a"),), shard=Shard(index, shard_count, "plan"))
        utterance = Utterance(key := f"{index:03}", key, np.full((2, 1), index), np.arange(2))
        write_archive(Stream(header, [utterance]), tmp_path / f"part-{index}.h5")
    run("ulimit -n 100; speechtools merge part-*.h5 -o all.h5")
    assert [frames[1, 0] for frames in open_archive(tmp_path / "all.h5").values()] == list(range(1, shard_count + 1))
