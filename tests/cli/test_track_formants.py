import numpy as np

from speechtools.io.hdf5.archive_reader import Archive


def test_fixed_ceiling_and_deviation_columns(demo, run):
    run("speechtools track-formants audio --ceiling 5500 --deviations -o fixed.h5")
    with Archive(demo / "fixed.h5") as fixed, Archive(demo / "formants.h5") as default:
        assert default.columns == ["F1", "F2", "F3", "F4", "B1", "B2", "B3", "B4", "ceiling"]
        assert fixed.columns == [*default.columns[:8], "sd_F1", "sd_F2", "sd_F3", "sd_F4", "ceiling"]
        assert all((fixed[key][:, -1] == 5500).all() for key in fixed)


def test_ceilings_table_applies_per_speaker(demo, run):
    ceilings = {directory.name: 5000 + 100 * n for n, directory in enumerate(sorted((demo / "audio").iterdir()))}
    (demo / "ceilings").write_text("".join(f"{speaker} {ceiling_hz}\n" for speaker, ceiling_hz in ceilings.items()))
    run("speechtools track-formants audio --ceilings ceilings -o per_speaker.h5")
    with Archive(demo / "per_speaker.h5") as archive:
        assert all((archive[key][:, -1] == ceilings[key.split("/")[0]]).all() for key in archive)

    assert (
        "has no ceiling" in run("sed 1d ceilings > few; speechtools track-formants audio --ceilings few -o x", 1).stderr
    )
    assert (
        "In low"
        in run("sed 's/5000/5/' ceilings > low; speechtools track-formants audio --ceilings low -o x", 1).stderr
    )


def test_esps_preset_fills_every_frame(demo, run):
    run("speechtools track-formants audio --preset esps --no-ceiling-column -o esps.h5")
    with Archive(demo / "esps.h5") as archive:
        assert len(archive.columns) == 8
        assert all(np.isfinite(archive[key]).all() for key in archive)
