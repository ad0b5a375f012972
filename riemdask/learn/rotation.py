"""Turn the tangent vectors of re-scaled domains towards those of a reference domain."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from riemdask.arrays import Array
from riemdask.engine.block import Block
from riemdask.engine.collection import Collection, Step
from riemdask.engine.frame import Frame
from riemdask.errors import require
from riemdask.stats.screening import encode, usable

MAX_FEATURES = 5000


@dataclass(frozen=True)
class Rotating:
    """Items whose `groups` count domains, and within each the frequencies."""

    frame: Frame
    groups: Array
    to_vectors: Step
    is_paired: bool
    pair: str | None

    def anchors(self, reference: range) -> tuple[Array, Array]:
        """For each group of the reference, its principal axes, or its vectors and their pairs."""
        if not self.is_paired:
            axes = self._principal_axes()
            return np.array([axes[group] for group in reference]), np.empty(0)
        keys, own = self._keys(), self.groups == reference[0]
        pairs = encode(keys[own], "pairs")[0]
        require(
            len(pairs) == np.count_nonzero(own),
            f"The reference domain has one {self.pair} twice. Pair by a coordinate that is unique.",
        )
        block = usable(self._vectors(np.searchsorted(pairs, keys)).gathered().source)
        rows = np.zeros((len(reference), len(pairs), block.values.shape[1]))
        for group, members in block.split("group"):
            if group in reference:
                rows[reference.index(group), members.columns["pair"]] = members.values
        return rows, pairs

    def towards(self, anchors: Array, pairs: Array, groups: Iterable[int]) -> dict[int, Array]:
        """The orthogonal matrix of each group."""
        if not self.is_paired:
            axes = self._principal_axes()
            agreement = {g: np.vecdot(axes[g].T, anchors[g % len(anchors)].T) for g in groups}
            return {g: axes[g] * np.where(signs < 0, -1, 1) for g, signs in agreement.items()}
        keys = self._keys()
        places = np.where(np.isin(keys, pairs), np.searchsorted(pairs, keys), -1)
        for group in groups:
            matched = places[self.groups == group] >= 0
            require(
                matched.any() if self.pair else len(matched) == len(pairs),
                "A domain's items do not match those of the reference. Name the coordinate that "
                "they share with pair=, or choose 'rescale', which needs no pairs.",
            )
        products = self._vectors(places).reduce(partial(_products, anchors), "rotating")
        return {group: _procrustes(product) for group, product in products.items()}

    def _vectors(self, places: Array | None = None) -> Collection:
        vectors = self.frame.collect(group=self.groups, pair=places).map(self.to_vectors)
        width = vectors.template.values.shape[1]
        require(
            width <= MAX_FEATURES,
            f"A rotation takes at most {MAX_FEATURES:,} features, not {width:,}. Lower the rank.",
        )
        return vectors

    def _principal_axes(self) -> dict[int, Array]:
        """The eigenvectors of ZᵀZ, by falling eigenvalue (Maman et al. 2019)."""
        products = self._vectors().reduce(partial(_products, None), "rotating")
        return {group: np.linalg.eigh(total)[1][:, ::-1] for group, total in products.items()}

    def _keys(self) -> Array:
        """The coordinate `pair`, or else how many items of its group come before each item."""
        if self.pair:
            return self.frame.per_item(self.pair, "pairs")
        order = np.argsort(self.groups, axis=None, kind="stable")
        places, ordered = np.empty(len(order), np.int64), self.groups.ravel()[order]
        places[order] = np.arange(len(order)) - np.searchsorted(ordered, ordered)
        return places.reshape(self.groups.shape)


def _procrustes(product: Array) -> Array:
    """From ZᵀA, the orthogonal Q with the least ‖ZQ − A‖ (Bleuzé et al. 2021)."""
    # Directions that no pair spans are left where they are, as far as possible.
    nudge = 1e-10 * (np.linalg.norm(product) or 1) * np.eye(len(product))
    left, _, right = np.linalg.svd(product + nudge)
    rotation: Array = left @ right
    return rotation


def _products(anchors: Array | None, block: Block) -> dict[int, Array]:
    products = {}
    for group, members in usable(block).split("group"):
        own = partners = members.values
        if anchors is not None:
            pairs = members.columns["pair"]
            own, partners = own[pairs >= 0], anchors[group % len(anchors), pairs[pairs >= 0]]
        products[group] = own.T @ partners
    return products
