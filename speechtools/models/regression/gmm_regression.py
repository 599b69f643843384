"""Some columns y of a joint Gaussian mixture, predicted from the others, x.

Component k predicts m_k = mu_y + S_yx S_xx^-1 (x - mu_x), with variance v_k = S_yy - S_yx S_xx^-1 S_xy. The prediction
is the sum of h_k m_k, where h_k is the posterior of k given x alone, or else the m_k of the largest h_k. Its variance
is the expected squared error, the sum of h_k (v_k + (m_k - prediction)^2).
"""

from dataclasses import dataclass

import numpy as np

from speechtools.arrays import Floats
from speechtools.models.mixture.gmm import GMM, compute_unscaled_posteriors, make_gmm


@dataclass(frozen=True)
class GmmRegression:
    """`coefficients` [outputs, components, 1 + inputs] multiplies the marginal's terms.

    `variances` is [outputs, components].
    """

    marginal: GMM
    coefficients: Floats
    variances: Floats

    def predict(self, frames: Floats, *, closest: bool = False) -> tuple[Floats, Floats]:
        """The predictions and their standard deviations, each [frames, outputs]."""
        blocks = [self._predict_block(block, closest) for block in self.marginal.split_into_blocks(frames)]
        means, deviations = np.concatenate([np.empty((2, len(self.coefficients), 0)), *blocks], axis=2)
        return means.T, deviations.T

    def _predict_block(self, frames: Floats, closest: bool) -> Floats:
        terms = self.marginal.compute_terms(frames)
        posteriors = self.marginal.coefficients @ terms
        posteriors /= compute_unscaled_posteriors(posteriors)[0]
        component_means = self.coefficients @ terms[: self.coefficients.shape[2]]
        if closest:
            means = component_means[:, posteriors.argmax(axis=0), np.arange(len(frames))]
        else:
            means = np.einsum("okt,kt->ot", component_means, posteriors)
        component_means -= means[:, None]
        variances = self.variances @ posteriors + np.einsum(
            "okt,okt,kt->ot", component_means, component_means, posteriors
        )
        return np.stack([means, np.sqrt(variances)])


def condition_gmm(gmm: GMM, inputs: list[int], outputs: list[int]) -> GmmRegression:
    """The regression of the columns `outputs` on the columns `inputs`."""
    variances = gmm.variances[:, outputs]
    if gmm.covariances.ndim == 3:
        input_covariances, cross_covariances = (
            gmm.covariances[:, inputs][:, :, columns] for columns in (inputs, outputs)
        )
        slopes: Floats = np.linalg.solve(input_covariances, cross_covariances)
        variances = variances - (slopes * cross_covariances).sum(axis=1)
    else:
        input_covariances, slopes = gmm.covariances[:, inputs], np.zeros((len(gmm.weights), len(inputs), len(outputs)))
    marginal = make_gmm(gmm.weights, gmm.means[:, inputs], input_covariances)
    intercepts = gmm.means[:, None, outputs] + (marginal.center - marginal.means)[:, None] @ slopes
    coefficients = np.concatenate([intercepts, slopes * marginal.scale[:, None]], axis=1)
    return GmmRegression(marginal, np.ascontiguousarray(coefficients.transpose(2, 0, 1)), variances.T)
