"""The exact mean and covariance of functions of a Gaussian, each with its derivative in reverse.

The formulas are those of Deisenroth, Fox and Rasmussen (2015), section 4 and appendix A.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from robotrl.learn.pilco.dynamics import Kernels
from robotrl.types import Array


@dataclass(frozen=True)
class Moments:
    mean: Array
    covariance: Array
    slope: Array  # the input's covariance times this is the covariance of input and output
    # From the derivatives by those three, to those by the input's mean and covariance, then by any parameters.
    back: Callable[[Array, Array, Array], tuple[Array, ...]]


def symmetric(matrix: Array) -> Array:
    return np.asarray((matrix + matrix.mT) / 2)


def sines(mean: Array, covariance: Array) -> Moments:
    variance = np.diag(covariance)
    fade, both = np.exp(-variance / 2), -np.add.outer(variance, variance) / 2
    out, slope = fade * np.sin(mean), fade * np.cos(mean)
    near, far = np.exp(both + covariance) / 2, np.exp(both - covariance) / 2
    apart, together = np.subtract.outer(mean, mean), np.add.outer(mean, mean)
    products = near * np.cos(apart) - far * np.cos(together)

    def back(by_out: Array, by_covariance: Array, by_slope: Array) -> tuple[Array, ...]:
        by_out, own = by_out - 2 * by_covariance @ out, np.diag(by_slope)
        turning = by_covariance * (far * np.sin(together) - near * np.sin(apart))
        by_variance = -(by_out * out + own * slope) / 2 - (by_covariance * products).sum(axis=1)
        joint = by_covariance * (near * np.cos(apart) + far * np.cos(together))
        return by_out * slope - own * out + 2 * turning.sum(axis=1), joint + np.diag(by_variance)

    return Moments(out, products - np.outer(out, out), np.diag(slope), back)


class KernelSums:
    """Given `inverse`, the outputs are Gaussian processes, whose own doubt adds to the covariance.

    Without it they are a controller's, and `back` also gives the derivatives by the points and by beta.
    """

    def __init__(self, kernels: Kernels, inverse: Array | None = None, noise: Array | float = 0.0) -> None:
        self._kernels, self._learnt = kernels, inverse is None
        self._a, self._b = a, b = np.triu_indices(len(kernels.beta))
        self._weights = kernels.beta[a, :, None] * kernels.beta[b, None, :]
        self._own = np.zeros(len(kernels.beta))
        if inverse is not None:
            self._weights[a == b] -= inverse
            self._own = kernels.signal + noise

    def __call__(self, mean: Array, covariance: Array) -> Moments:
        kernels, a, b, eye = self._kernels, self._a, self._b, np.eye(len(mean))
        offsets, precision = kernels.points - mean, kernels.lengths**-2.0
        widened = np.linalg.inv(covariance + eye / precision[:, None])
        pulls = offsets @ widened
        heights = kernels.signal * np.sqrt(abs(np.linalg.det(widened)) / precision.prod(axis=1))
        overlaps = heights[:, None] * np.exp(-np.vecdot(pulls, offsets) / 2)
        terms = kernels.beta * overlaps
        out, slope = terms.sum(axis=1), np.einsum("en,end->ed", terms, pulls)

        # From here on the first axis runs over the pairs of outputs (a, b).
        scaled = offsets * precision[:, None]
        logs = np.log(kernels.signal)[:, None] - np.vecdot(scaled, offsets) / 2
        left, right, summed = scaled[a], scaled[b], (precision[a] + precision[b])[:, None]
        shrink = np.linalg.inv(covariance * summed + eye)
        narrowed, ones = shrink @ covariance, np.ones((*left.shape[:2], 1))
        turned = left @ narrowed
        rows = logs[a] + np.vecdot(turned, left) / 2 + np.linalg.slogdet(shrink)[1][:, None] / 2
        columns = logs[b] + np.vecdot(right @ narrowed, right) / 2
        joint = np.dstack([turned, rows, ones]) @ np.dstack([right, ones, columns]).mT
        np.exp(joint, out=joint)
        if self._learnt:
            by_betas = (
                np.einsum("pij,pj->pi", joint, kernels.beta[b]),
                np.einsum("pij,pi->pj", joint, kernels.beta[a]),
            )
        joint *= self._weights
        across, down = joint @ np.dstack([right, ones]), joint.mT @ np.dstack([left, ones])
        totals = across[..., -1].sum(axis=1)
        products = np.zeros((len(out), len(out)))
        products[a, b] = products[b, a] = totals

        def back(by_out: Array, by_covariance: Array, by_slope: Array) -> tuple[Array, ...]:
            by_terms = (by_out - 2 * by_covariance @ out)[:, None] + np.einsum("end,de->en", pulls, by_slope)
            weighted, bent = by_terms * terms, np.einsum("edc,ce->ed", widened, by_slope)
            by_offsets = terms.T @ bent - np.einsum("en,end->nd", weighted, pulls)
            by_input = (
                (pulls.mT * weighted[:, None]) @ pulls - weighted.sum(axis=1)[:, None, None] * widened
            ).sum(axis=0) / 2 - bent.T @ slope
            by_pairs, squares = by_covariance[a, b] * np.where(a == b, 1, 2), np.zeros_like(shrink)
            for side, own, sums in ((a, left, across), (b, right, down)):
                first = own * sums[..., -1:] + sums[..., :-1]
                squares += own.mT @ first
                by_offsets += np.einsum(
                    "pd,pnd->nd",
                    by_pairs[:, None] * precision[side],
                    first @ narrowed - offsets * sums[..., -1:],
                )
            by_input += np.einsum(
                "p,pdc->dc",
                by_pairs / 2,
                shrink.mT @ squares @ shrink - totals[:, None, None] * shrink.mT * summed,
            )
            found = -by_offsets.sum(axis=0), symmetric(by_input)
            if not self._learnt:
                return found
            by_beta = by_terms * overlaps
            for side, slopes in zip((a, b), by_betas, strict=True):
                np.add.at(by_beta, side, by_pairs[:, None] * slopes)
            return *found, by_offsets, by_beta

        return Moments(out, products - np.outer(out, out) + np.diag(self._own), slope.T, back)


class Chain:
    """A Gaussian that is passed through one operation after another, and remembers the way back."""

    def __init__(self, mean: Array, covariance: Array) -> None:
        self.mean, self.covariance = mean, covariance
        self._way_back: list[Callable[[Array, Array], tuple[Array, Array]]] = []

    def linear(
        self, rows: Array, shift: Array | float = 0.0, learn: Callable[[Array, Array], None] | None = None
    ) -> None:
        """Replace x by rows·x + shift. On the way back `learn` is given the derivatives by those two."""
        mean, spread = self.mean, rows @ self.covariance
        self.mean, self.covariance = rows @ mean + shift, symmetric(spread @ rows.T)

        def back(by_mean: Array, by_covariance: Array) -> tuple[Array, Array]:
            if learn:
                learn(np.outer(by_mean, mean) + 2 * by_covariance @ spread, by_mean)
            return by_mean @ rows, rows.T @ by_covariance @ rows

        self._way_back.append(back)

    def replace_last(
        self,
        count: int,
        function: Callable[[Array, Array], Moments],
        learn: Callable[..., None] | None = None,
    ) -> None:
        """Replace the last entries of x by a function of them."""
        kept = len(self.mean) - count
        old, new = slice(kept), slice(kept, None)
        cross, found = self.covariance[old, new], function(self.mean[new], self.covariance[new, new])
        self.mean, between = np.concatenate([self.mean[old], found.mean]), cross @ found.slope
        self.covariance = _blocks(self.covariance[old, old], between, found.covariance)

        def back(by_mean: Array, by_covariance: Array) -> tuple[Array, Array]:
            by_between = by_covariance[old, new]
            by_input, by_spread, *by_parameters = found.back(
                by_mean[new], by_covariance[new, new], 2 * cross.T @ by_between
            )
            if learn:
                learn(*by_parameters)
            return np.concatenate([by_mean[old], by_input]), _blocks(
                by_covariance[old, old], by_between @ found.slope.T, by_spread
            )

        self._way_back.append(back)

    def charge(self, by_mean: Array, by_covariance: Array) -> None:
        """Add a cost of the present Gaussian, given by its derivatives."""
        self._way_back.append(lambda mean, covariance: (mean + by_mean, covariance + by_covariance))

    def go_back(self) -> None:
        slopes = np.zeros_like(self.mean), np.zeros_like(self.covariance)
        for back in reversed(self._way_back):
            slopes = back(*slopes)


def _blocks(first: Array, between: Array, second: Array) -> Array:
    return np.concatenate(
        [np.concatenate([first, between], axis=1), np.concatenate([between.T, second], axis=1)]
    )
