"""Gaussian mixtures, p(x) = sum over k of w_k N(x; mu_k, Sigma_k).

Each log w_k N(x) is linear in the terms [1, z, products of z], where z is x standardized by the mixture's own mean
and standard deviation. So all of them are one matrix product, and EM's sums are a second one on the same terms.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from speechtools.arrays import Floats
from speechtools.models.log_domain import exponentiate_relative

CACHE_BYTES = 1 << 20


@dataclass(frozen=True)
class GMM(ABC):
    """`weights` is [components] and `means` is [components, columns]."""

    weights: Floats
    means: Floats
    covariances: Floats

    PRECISION: ClassVar[type[np.floating]]

    @property
    @abstractmethod
    def variances(self) -> Floats:
        """The diagonals of the covariances, [components, columns]."""

    @staticmethod
    @abstractmethod
    def compute_outer(a: Floats, b: Floats) -> Floats:
        """a b' for each row, shaped like a covariance."""

    @staticmethod
    @abstractmethod
    def compute_scatter(rows: Floats) -> Floats:
        """The sum of x x' over the rows, shaped like a covariance."""

    @staticmethod
    @abstractmethod
    def apply_floor(covariances: Floats, floor: Floats) -> Floats:
        """The covariances, with no less variance in any direction than diag(`floor`) has."""

    @abstractmethod
    def _fill_products(self, z: Floats, out: Floats) -> None:
        """Fill `out` with the products of the rows of `z`."""

    @abstractmethod
    def unpack_products(self, products: Floats) -> Floats:
        """Rows of product terms reshaped to covariances."""

    @abstractmethod
    def _compute_natural_parameters(self, means: Floats, covariances: Floats) -> tuple[Floats, Floats, Floats]:
        """log |Sigma|, Sigma^-1 mu, and the weight of each product term in z' Sigma^-1 z."""

    @cached_property
    def center(self) -> Floats:
        return (self.weights @ self.means / self.weights.sum()).astype(np.float32).astype(np.float64)

    @cached_property
    def scale(self) -> Floats:
        return np.sqrt(self.weights @ (self.variances + (self.means - self.center) ** 2) / self.weights.sum())

    @cached_property
    def coefficients(self) -> Floats:
        """[components, terms], such that `coefficients @ terms(x)` is log w_k N(x)."""
        return self.compute_coefficients(self)

    def compute_coefficients(self, other: GMM) -> Floats:
        """This mixture's coefficients on the terms of `other`, which has the same covariance type."""
        means = (self.means - other.center) / other.scale
        log_determinant, linear, quadratic = self._compute_natural_parameters(
            means, self.covariances / self.compute_outer(other.scale, other.scale)
        )
        log_normalizer = log_determinant + np.log(2 * np.pi * other.scale**2).sum() + (means * linear).sum(axis=1)
        return np.column_stack([np.log(self.weights) - log_normalizer / 2, linear, -quadratic / 2]).astype(
            self.PRECISION
        )

    def compute_terms(self, frames: Floats) -> Floats:
        """The terms [1, z, products of z] of each frame, [terms, frames]."""
        column_count = frames.shape[1]
        terms = np.empty((self.coefficients.shape[1], len(frames)), self.PRECISION)
        z = terms[1 : 1 + column_count]
        terms[0], z[:] = 1, frames.T
        z -= self.center.astype(self.PRECISION)[:, None]
        z *= (1 / self.scale).astype(self.PRECISION)[:, None]
        self._fill_products(z, terms[1 + column_count :])
        return terms

    def compute_log_joint(self, frames: Floats) -> Floats:
        """log w_k N(x_t), [components, frames]."""
        return self.coefficients @ self.compute_terms(frames)

    def split_into_blocks(self, frames: Floats) -> Iterator[Floats]:
        """The frames in blocks whose terms and posteriors stay in the processor's cache."""
        row_count = max(64, CACHE_BYTES // (sum(self.coefficients.shape) * self.coefficients.itemsize) // 64 * 64)
        return (frames[start : start + row_count] for start in range(0, len(frames), row_count))


class DiagonalGMM(GMM):
    """`covariances` is [components, columns]."""

    PRECISION = np.float32

    @property
    def variances(self) -> Floats:
        return self.covariances

    @staticmethod
    def compute_outer(a: Floats, b: Floats) -> Floats:
        return a * b

    @staticmethod
    def compute_scatter(rows: Floats) -> Floats:
        return np.einsum("ij,ij->j", rows, rows)

    @staticmethod
    def apply_floor(covariances: Floats, floor: Floats) -> Floats:
        return np.maximum(covariances, floor)

    def _fill_products(self, z: Floats, out: Floats) -> None:
        np.square(z, out=out)

    def unpack_products(self, products: Floats) -> Floats:
        return products

    def _compute_natural_parameters(self, means: Floats, covariances: Floats) -> tuple[Floats, Floats, Floats]:
        return np.log(covariances).sum(axis=1), means / covariances, 1 / covariances


class FullGMM(GMM):
    """`covariances` is [components, columns, columns]. The product terms are the lower triangle, row by row."""

    PRECISION = np.float64

    @property
    def variances(self) -> Floats:
        return np.diagonal(self.covariances, axis1=1, axis2=2)

    @staticmethod
    def compute_outer(a: Floats, b: Floats) -> Floats:
        return a[..., :, None] * b[..., None, :]

    @staticmethod
    def compute_scatter(rows: Floats) -> Floats:
        return rows.T @ rows

    @staticmethod
    def apply_floor(covariances: Floats, floor: Floats) -> Floats:
        scales = np.sqrt(np.outer(floor, floor))
        eigenvalues, eigenvectors = np.linalg.eigh(covariances / scales)
        return covariances + scales * ((eigenvectors * np.maximum(1 - eigenvalues, 0)[:, None]) @ eigenvectors.mT)

    def _fill_products(self, z: Floats, out: Floats) -> None:
        for i, row in enumerate(z):
            start = i * (i + 1) // 2
            np.multiply(z[: i + 1], row, out=out[start : start + i + 1])

    def unpack_products(self, products: Floats) -> Floats:
        rows, columns = np.tril_indices(self.means.shape[1])
        matrices = np.empty((len(products), *self.covariances.shape[1:]))
        matrices[:, rows, columns] = matrices[:, columns, rows] = products
        return matrices

    def _compute_natural_parameters(self, means: Floats, covariances: Floats) -> tuple[Floats, Floats, Floats]:
        inverse_cholesky = np.linalg.inv(np.linalg.cholesky(covariances))
        precisions = inverse_cholesky.mT @ inverse_cholesky
        rows, columns = np.tril_indices(means.shape[1])
        log_determinant = -2 * np.log(np.diagonal(inverse_cholesky, axis1=1, axis2=2)).sum(axis=1)
        quadratic = precisions[:, rows, columns] * np.where(rows == columns, 1, 2)
        return log_determinant, np.einsum("kij,kj->ki", precisions, means), quadratic


COVARIANCE_TYPES: dict[str, type[GMM]] = {"diagonal": DiagonalGMM, "full": FullGMM}


def make_gmm(weights: Floats, means: Floats, covariances: Floats) -> GMM:
    """A diagonal or full mixture, according to the shape of `covariances`."""
    return COVARIANCE_TYPES["full" if covariances.ndim == 3 else "diagonal"](weights, means, covariances)


def compute_unscaled_posteriors(log_joint: Floats) -> tuple[Floats, Floats]:
    """Overwrite [components, frames] with unscaled posteriors. Returns each frame's sum of them, and log p(x_t)."""
    maxima = exponentiate_relative(log_joint)
    total = np.ones(len(log_joint), log_joint.dtype) @ log_joint
    return total, np.log(total, dtype=np.float64) + maxima
