"""Coordinates in which every vector is a correlation matrix: the entries of a sparse factor."""

import numpy as np

from riemdask.arrays import Array
from riemdask.connectivity.correlation import unit_diagonal
from riemdask.kernels import triangular
from riemdask.kernels.hermitian import symmetrize


class Interactions:
    """The interaction matrix B of a graph: the precision is BᵀB, up to the units of the regions.

    With the regions in `order`, B is upper triangular with a unit diagonal. Its free entries, the
    *coefficients*, are the edges and the fill that factoring adds. They are regression weights
    that depend on the order: neither probabilities nor causal directions.

    Parameters
    ----------
    support
        A symmetric boolean matrix (region, region).

    Attributes
    ----------
    order
        By minimum degree, which keeps the fill small; the lowest index wins a tie.
    pairs
        (coefficient, 2): the two regions of each, the earlier in `order` first.
    """

    def __init__(self, support: Array) -> None:
        graph = np.array(support, bool)
        np.fill_diagonal(graph, False)
        size, pairs = len(graph), []
        degrees, self.order = graph.sum(axis=1), np.empty(size, np.int64)
        for place in range(size):
            node = self.order[place] = degrees.argmin()
            joined = np.flatnonzero(graph[node])
            pairs.append(np.column_stack([np.full(len(joined), node), joined]))
            graph[joined] |= graph[node]
            graph[joined, joined] = graph[joined, node] = False
            degrees[joined], degrees[node] = graph[joined].sum(axis=1), size
        self.pairs = np.concatenate(pairs)

    @property
    def _places(self) -> Array:
        return np.argsort(self.order)

    def coefficients(self, precisions: Array) -> Array:
        """(n, coefficient), from precisions K (n, region, region) that are zero off the support.

        With K = UᵀU in `order`, B = U diag(U)⁻¹, which no region's scale changes.
        """
        lower = triangular.cholesky(precisions[:, self.order[:, None], self.order])
        rows, columns = self._places[self.pairs.T]
        found: Array = lower[:, columns, rows] / lower[:, columns, columns]
        return found

    def correlations(self, coefficients: Array) -> Array:
        """The correlation matrices (n, region, region) of (BᵀB)⁻¹, for any (n, coefficient)."""
        count, size, places = len(coefficients), len(self.order), self._places
        rows, columns = places[self.pairs.T]
        starts = np.searchsorted(rows, np.arange(size + 1))
        with np.errstate(divide="ignore"):
            logs = np.log(abs(coefficients))
        # The rows of B⁻¹ can grow exponentially, so each is kept as a unit vector and a log norm.
        units, log_norms = np.zeros((count, size, size)), np.zeros((count, size))
        for row in reversed(range(size)):
            own = slice(starts[row], starts[row + 1])
            terms = logs[:, own] + log_norms[:, columns[own]]
            top = terms.max(axis=1, initial=0, keepdims=True)
            weights = np.zeros((count, 1, size))
            weights[:, 0, columns[own]] = -np.sign(coefficients[:, own]) * np.exp(terms - top)
            vector = (weights[:, :, row:] @ units[:, row:, row:])[:, 0]
            vector[:, :1] = np.maximum(np.exp(-top), 1e-150)
            norms = np.linalg.norm(vector, axis=1, keepdims=True)
            units[:, row, row:], log_norms[:, row] = vector / norms, (top + np.log(norms))[:, 0]
        units = units[:, places]
        return unit_diagonal(symmetrize(units @ units.mT))
