import numpy as np
import pytest

from speechtools.evaluation import fratio


def rank_classes(classes, partial=False):
    return fratio.rank_by_fratio(lambda: enumerate(classes), (len(classes), classes[0].shape[1]), partial=partial)


def make_classes(sizes):
    random = np.random.default_rng(0)
    mixing = random.normal(size=(5, 5))
    return [(random.normal(size=(n, 5)) + random.normal(size=5)) @ mixing for n in sizes]


def test_fratio_weights_classes_equally_and_ignores_nan():
    few, many = np.array([[-1.0], [1], [np.nan]]), np.tile([[4.0], [8]], (50, 1))
    assert rank_classes([few, many]).ratios == pytest.approx([9 / 2.5])


def test_balanced_classes_agree_with_the_analysis_of_variance():
    stats = pytest.importorskip("scipy.stats")
    classes = make_classes([40] * 4)
    np.testing.assert_allclose(rank_classes(classes).ratios, stats.f_oneway(*classes).statistic * 3 / 156)


def test_partial_ratios_follow_wilks_lambda():
    classes = make_classes([30, 50, 80, 20])
    within = np.mean([np.cov(frames.T, bias=True) for frames in classes], axis=0)
    total = within + np.cov(np.array([frames.mean(axis=0) for frames in classes]).T, bias=True)

    def compute_inverse_wilks_lambda(columns):
        return np.linalg.det(total[np.ix_(columns, columns)]) / np.linalg.det(within[np.ix_(columns, columns)])

    ranking, selected = rank_classes(classes, partial=True), []
    for column in ranking.order:
        assert column == max(
            set(range(5)) - set(selected), key=lambda other: compute_inverse_wilks_lambda([*selected, other])
        )
        selected.append(column)
        assert np.prod(1 + ranking.partial[selected]) == pytest.approx(compute_inverse_wilks_lambda(selected))


def test_a_copy_of_the_best_column_comes_second_in_the_plain_ranking_only():
    classes = make_classes([50] * 4)
    best = rank_classes(classes).order[0]
    classes = [np.column_stack([frames, 3 * frames[:, best]]).astype("f4") for frames in classes]
    assert set(rank_classes(classes).order[:2]) == {best, 5}
    assert rank_classes(classes, partial=True).order[-1] in (best, 5)


@pytest.mark.parametrize("partial", [False, True])
def test_constant_perfect_and_unmeasured_columns(partial):
    classes = [
        np.column_stack([np.full((9, 4), [np.nan if label else 1, 0.1, 0, label]), frames[:, 0]])
        for label, frames in enumerate(make_classes([9] * 3))
    ]
    ranking = rank_classes(classes, partial)
    assert (ranking.order[0], ranking.order[-1]) == (3, 0)
    assert np.isnan(ranking.ratios[0]) and np.isfinite(ranking.ratios[1:]).all()
    assert ranking.ratios[1:3] == pytest.approx([0, 0], abs=1e-9)
