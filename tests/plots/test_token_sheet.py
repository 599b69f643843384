import numpy as np
from matplotlib.figure import Figure

from speechtools.plots.token_sheet import TokenPanel, draw_token_sheet
from speechtools.plots.tracks import Spectrogram


def test_contact_sheet_maps_time_and_frequency_onto_the_spectrogram():
    spectrogram = Spectrogram(np.array([1.0, 2]), np.array([0.0, 4000]), np.zeros((2, 2)))
    panel = TokenPanel("a", 1.2, 1.8, spectrogram, np.array([1.25]), np.array([[3000.0]]), np.array([[1.5, 1000]]))
    draw_token_sheet(figure := Figure(), [panel], (1, 1), "")
    left, right, bottom, top = figure.axes[0].images[0].get_extent()
    positions = np.concatenate([line.get_xydata() for line in figure.axes[0].lines])
    np.testing.assert_allclose((positions - [left, bottom]) / [right - left, top - bottom], [[0.25, 0.75], [0.5, 0.25]])
