import pytest
from matplotlib.figure import Figure


@pytest.fixture
def figures(monkeypatch):
    """The figures that would have been saved."""
    saved_figures = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: saved_figures.append(figure))
    return saved_figures
