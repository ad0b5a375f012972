"""Turn the tangent vectors of re-scaled domains towards those of a reference domain."""

from functools import partial

import numpy as np

from riemdask.arrays import Array
from riemdask.engine.block import Block
from riemdask.engine.collection import Collection
from riemdask.features.base import require
from riemdask.stats.screening import usable

MAX_FEATURES = 5000


def places_within(groups: Array) -> Array:
    """How many items of its group come before each item."""
    order = np.argsort(groups, axis=None, kind="stable")
    places, ordered = np.empty(groups.size, np.int64), groups.ravel()[order]
    places[order] = np.arange(groups.size) - np.searchsorted(ordered, ordered)
    return places.reshape(groups.shape)


def rows_by_pair(vectors: Collection, groups: range, count: int) -> Array:
    """The vectors (group, pair, feature) by their column "pair"; zero for a bad item."""
    block = usable(vectors.gathered().source)
    rows = np.zeros((len(groups), count, block.values.shape[1]))
    for group, members in block.split("group"):
        if group in groups:
            rows[groups.index(group), members.columns["pair"]] = members.values
    return rows


def principal_axes(vectors: Collection) -> dict[int, Array]:
    """The eigenvectors of ZᵀZ in each group, by falling eigenvalue (Maman et al. 2019)."""
    products = _products(vectors, None)
    return {group: np.linalg.eigh(total)[1][:, ::-1] for group, total in products.items()}


def unpaired(axes: Array, anchor: Array) -> Array:
    """The axes, each with the sign that agrees with the reference's."""
    turned: Array = axes * np.where(np.vecdot(axes.T, anchor.T) < 0, -1, 1)
    return turned


def paired(vectors: Collection, anchors: Array) -> dict[int, Array]:
    """The orthogonal Q with the least ‖ZQ − anchors‖ in each group (Bleuzé et al. 2021)."""
    rotations = {}
    for group, product in _products(vectors, anchors).items():
        # Directions that no pair spans are left where they are, as far as possible.
        nudge = 1e-10 * (np.linalg.norm(product) or 1) * np.eye(len(product))
        left, _, right = np.linalg.svd(product + nudge)
        rotations[group] = left @ right
    return rotations


def _products(vectors: Collection, anchors: Array | None) -> dict[int, Array]:
    width = vectors.template.values.shape[1]
    require(
        width <= MAX_FEATURES,
        f"A rotation takes at most {MAX_FEATURES:,} features, not {width:,}. Lower the rank.",
    )
    return vectors.reduce(partial(_product, anchors), "rotating")


def _product(anchors: Array | None, block: Block) -> dict[int, Array]:
    products = {}
    for group, members in usable(block).split("group"):
        own = partners = members.values
        if anchors is not None:
            pairs = members.columns["pair"]
            own, partners = own[pairs >= 0], anchors[group % len(anchors), pairs[pairs >= 0]]
        products[group] = own.T @ partners
    return products
