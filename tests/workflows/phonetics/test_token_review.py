from functools import partial

import numpy as np

from speechtools.io.hdf5.archive_reader import open_archive
from speechtools.settings.phonetics import PlotSettings
from speechtools.workflows.phonetics import token_review

DEFAULTS = PlotSettings()


def test_contact_sheet_sorts_by_outlier_and_shows_the_corpus_tracks(corpus, tmp_path, monkeypatch):
    pages = []
    monkeypatch.setattr(token_review, "draw_token_sheet", lambda _, panels, **__: pages.append(panels))
    rows = "k1,s01/01,a,0.3,0.4,500,1.5\nk2,s02/01,i,0.5,0.7,300,9\nk3,s01/01,u,0.6,0.6,NA,NA\n"
    (tmp_path / "t.csv").write_text("key,file,label,start,end,F1_20,outlier\n" + rows)
    plot = partial(token_review.plot_tokens, tmp_path / "t.csv", tmp_path / "x.pdf", DEFAULTS, audio=corpus / "audio")
    archive = open_archive(corpus / "formants.h5")
    plot(), plot(archives=[archive]), plot(key="k2", ceiling=[3500])
    is_visible = (archive.times("s02/01") >= 0.45) & (archive.times("s02/01") < 0.75)
    for panels in pages[:2]:
        assert [panel.title.split()[-1] for panel in panels] == ["k2", "k1", "k3"]
        np.testing.assert_allclose(panels[0].tracks, archive["s02/01"][is_visible, :1], rtol=1e-4)
        np.testing.assert_allclose(panels[0].points, [[0.54, 300]])
    default_panel, retracked_panel = pages[2]
    assert "ceiling 3500 Hz" in retracked_panel.title
    assert not np.array_equal(default_panel.tracks, retracked_panel.tracks)
