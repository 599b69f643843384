import numpy as np
import pytest

from speechtools.errors import InputError
from speechtools.io.hdf5.archive_reader import open_archive
from speechtools.settings.phonetics import PlotSettings
from speechtools.workflows.corpus.textgrids import read_textgrid_tokens
from speechtools.workflows.phonetics.track_plots import plot_tracks

DEFAULTS = PlotSettings()


def test_tracks_are_drawn_at_their_times(corpus, tmp_path, figures):
    archives = [open_archive(corpus / name) for name in ("formants.h5", "truth.h5")]
    audio = corpus / "audio"
    plot_tracks(archives, tmp_path / "x.png", PlotSettings(start=0.2, end=1), audio=audio, segments=audio, key="s02/01")
    spectrogram_axes, f0, tiers = figures[0].axes
    times = archives[0].times("s02/01")
    expected = np.column_stack([times, archives[0]["s02/01"][:, 0]])[(times >= 0.2) & (times <= 1)]
    np.testing.assert_allclose(spectrogram_axes.collections[0].get_offsets(), expected)
    assert [text.get_text() for text in spectrogram_axes.get_legend().get_texts()] == ["formants", "truth"]
    assert spectrogram_axes.images[0].get_extent()[:2] == [0.2, 1] and f0.get_ylabel() == "F0 (Hz)"
    assert [label.get_text() for label in tiers.get_yticklabels()] == ["phones"]


def test_piped_archive_is_drawn_over_the_audio(corpus, run, tmp_path):
    run(f"cat {corpus}/f0.h5 | speechtools plot --audio {corpus}/audio/s02/01.wav -o x.svg")
    assert "F0 (Hz)" in (tmp_path / "x.svg").read_text("utf-8")


def test_contours_of_several_keys(corpus, tmp_path, figures):
    plot_tracks([open_archive(corpus / "f0.h5")], tmp_path / "x.png", DEFAULTS, key="s01/*")
    assert len(figures[0].axes[0].lines) == 4


@pytest.mark.parametrize(
    ("key", "audio", "message"),
    [(None, None, "--key"), ("s1/01", None, "Did you mean 's01/01'"), ("s01/01", "audio/s02/01.wav", "their audio")],
)
def test_wrong_recording_is_never_drawn(corpus, tmp_path, key, audio, message):
    with pytest.raises(InputError, match=message):
        plot_tracks(
            [open_archive(corpus / "f0.h5")], tmp_path / "x.png", DEFAULTS, key=key, audio=audio and corpus / audio
        )


@pytest.mark.parametrize("loop", ["while {body}; done < keys", "cat keys | while {body}; done"])
def test_plot_does_not_consume_non_archive_standard_input(corpus, run, tmp_path, loop):
    (tmp_path / "keys").write_text("s01/01\nrest\n")
    body = f"read key; do speechtools plot --audio {corpus}/audio --key $key -o x.png; cat"
    assert run(loop.format(body=body)).stdout == "rest\n"


def test_token_is_drawn_by_key_with_context(corpus, tmp_path, figures):
    audio = corpus / "audio"
    token = list(read_textgrid_tokens(audio / "s01/01.TextGrid", "s01/01", None))[1]
    plot_tracks(
        [open_archive(corpus / "f0.h5")], tmp_path / "x.png", DEFAULTS, audio=audio, segments=audio, key=token.key
    )
    assert figures[0].axes[0].get_xlim() == pytest.approx((token.start - 0.15, token.end + 0.15))
