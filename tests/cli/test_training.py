import json

import numpy as np
import pytest

from speechtools.io.hdf5.model_file import read_model
from speechtools.workflows.training.gmm import load_gmm


def test_signature_mismatch_names_the_setting(run, demo):
    run("speechtools train-gmm mfcc.h5 --components 2 -o gmm.h5")
    pipeline = "speechtools extract-mfcc audio/s01 --rate 8000 | speechtools accumulate-gmm --model gmm.h5 -o x"
    assert "Run extract-mfcc with --rate 16000." in run(pipeline, 1).stderr


@pytest.mark.parametrize("covariance", ["diagonal", "full"])
def test_em_across_shards_equals_one_machine(run, demo, covariance):
    options = f"mfcc.h5 --components 5 --covariance {covariance}"
    run(f"""
        speechtools train-gmm {options} --iterations 2 -j 1 -o whole.h5
        speechtools train-gmm {options} --iterations 2 -j 3 | cmp - whole.h5
        speechtools start-gmm {options} -o 0.h5
        for n in 0 1; do
            for i in 1 2; do speechtools accumulate-gmm mfcc.h5 --model $n.h5 --shard $i/2 -o $n-$i.stats; done
            speechtools update-gmm $n-2.stats $n-1.stats --model $n.h5 -o $((n + 1)).h5
        done
    """)
    single_machine, distributed = (load_gmm(read_model(demo / name)) for name in ("whole.h5", "2.h5"))
    np.testing.assert_allclose((distributed.means - single_machine.means) / single_machine.scale, 0, atol=1e-4)
    np.testing.assert_allclose(distributed.variances, single_machine.variances, rtol=1e-3)
    if covariance == "diagonal":
        assert "another model" in run("speechtools update-gmm 0-?.stats --model 1.h5 -o x.h5", 1).stderr
        assert "'2/2' missing" in run("speechtools update-gmm 0-1.stats --model 0.h5 -o x.h5", 1).stderr
        grown = run("speechtools update-gmm 0-?.stats --model 0.h5 --split 12 | speechtools info --json")
        assert json.loads(grown.stdout)["arrays"]["weights"] == [12]


def test_training_rejects_frequent_nan_and_too_few_frames(run, demo):
    assert "most of them in f0" in run("speechtools train-gmm f0.h5 -o x.h5", 1).stderr
    assert "fewer components" in run("speechtools train-gmm mfcc.h5 --components 60000 -o x.h5", 1).stderr
