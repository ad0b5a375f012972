"""Project matrices onto the subspace that their signals span."""

import copy
from functools import partial
from typing import Any, Self

import numpy as np
import scipy.linalg

from riemdask.arrays import AnyArray, Array
from riemdask.engine.block import Block
from riemdask.engine.frame import Frame
from riemdask.engine.planning import regrouped
from riemdask.engine.reduction import uniform
from riemdask.engine.scratch import memory_budget, persisted
from riemdask.errors import require
from riemdask.features.bands import OnBands, flag_missing, kinds_of, modality
from riemdask.features.base import Transformer
from riemdask.features.covariance import shrink_by, shrink_oas
from riemdask.geometry.spd import congruence
from riemdask.kernels.hermitian import adjoint
from riemdask.kernels.triangular import singular_below
from riemdask.status import Status, Tally

_SURVEYED = 48
_ENOUGH_SAMPLES = 20  # Per channel; with fewer, a matrix may lack rank that its signals have.
_FAINT, _CLIFF = 1e-6, 1e3


class ReduceRank(OnBands, Transformer):
    """Matrices (..., p, p) to (..., r, r) of full rank: X ↦ EᴴXE, then shrinkage.

    An average reference, ICA and Maxwell filtering all lower the rank. E holds the r leading
    eigenvectors of the training mean of each `frequency` (Sabbagh, Ablin, Varoquaux, Gramfort and
    Engemann 2019). With a coordinate `kind`, as recordings have, each kind of channel is first
    scaled to unit mean power; MEG and EEG are then reduced apart. At full rank, E is I.

    Parameters
    ----------
    rank
        A number, or numbers by modality such as ``{"meg": 65}``. By default the rank of the
        training mean, or that of the typical long item if it is lower.
    shrinkage
        ``"oas"`` shrinks the results if a coordinate `samples` counts the samples of each, as
        after `FilterBank`; if 2 · `bandwidth` · `seconds` is less than r, it counts that instead.
        Or a weight from 0 to 1 for a multiple of the identity.

    Attributes
    ----------
    rank_, ranks_
        In all, and by modality.
    projection_ : (frequency, r, p)
        Eᴴ, with the scaling.
    """

    def __init__(
        self, rank: int | dict[str, int] | None = None, shrinkage: float | str = "oas"
    ) -> None:
        self.rank = rank
        self.shrinkage = shrinkage

    def fit(self, X: AnyArray, y: Any = None) -> Self:
        """One pass, for the mean and for the ranks of some items."""
        number = not isinstance(self.shrinkage, str) and 0 <= self.shrinkage <= 1
        require(number or self.shrinkage == "oas", "shrinkage must be 'oas', or from 0 to 1.")
        frame = self._learn_bands(X)
        kinds, samples = kinds_of(X, frame.width), _samples(frame)
        modalities = np.array([modality(kind) for kind in kinds.tolist()])
        groups = {
            name: np.flatnonzero(modalities == name) for name in dict.fromkeys(modalities.tolist())
        }
        given = self._given(groups)
        odds = uniform(np.arange(np.prod(frame.shape, dtype=int)), 0).reshape(frame.shape)
        if samples is not None:
            odds[samples < _ENOUGH_SAMPLES * frame.width] = np.inf
        surveyed = odds <= np.sort(odds, axis=None)[:_SURVEYED].clip(max=1).max(initial=0)
        unknown = [rows for name, rows in groups.items() if name not in given]
        items = frame.collect(surveyed=surveyed).map(flag_missing)
        tally, total, found = items.reduce(partial(self._survey, kinds, unknown))
        tally.require_some()
        mean = total / tally.good

        shrinks = samples is not None if self.shrinkage == "oas" else bool(self.shrinkage)
        scales, own_ranks = _scales(mean, kinds), iter(np.reshape(found, (-1, len(unknown) or 1)).T)
        scaled = mean * scales[:, :, None] * scales[:, None, :]
        self.ranks_, bases = {}, []
        for name, rows in groups.items():
            part = scaled[:, rows[:, None], rows]
            most = _rank(mean[:, rows[:, None], rows], kinds[rows], frame.values.dtype)
            require(most > 0, f"The {name} channels are all constant. Leave them out.")
            rank = given.get(name) or _typical(next(own_ranks), most, shrinks)
            require(
                rank <= most or (shrinks and rank <= len(rows)),
                f"The training matrices have rank {most} of {len(rows)}. Ask for no more.",
            )
            self.ranks_[name] = rank
            bases.append(np.zeros((len(mean), rank, frame.width), mean.dtype))
            bases[-1][..., rows] = adjoint(np.linalg.eigh(part)[1][..., ::-1][..., :rank])
        self.rank_, self.kinds_, self.scales_ = sum(self.ranks_.values()), kinds, scales
        basis = np.eye(frame.width) if self.rank_ == frame.width else np.concatenate(bases, axis=1)
        self.projection_ = basis * scales[:, None, :]
        self._learn_channels(frame)
        return self

    def _given(self, groups: dict[str, Array]) -> dict[str, int]:
        if self.rank is None:
            return {}
        given = self.rank if isinstance(self.rank, dict) else dict.fromkeys(groups, self.rank)
        require(
            given.keys() <= groups.keys() and (isinstance(self.rank, dict) or len(groups) == 1),
            f"Give the rank of each modality by its name: {', '.join(groups)}.",
        )
        require(
            all(isinstance(rank, int | np.integer) and rank > 0 for rank in given.values()),
            "A rank must be a positive whole number.",
        )
        return given

    def _survey(
        self, kinds: Array, groups: list[Array], block: Block
    ) -> tuple[Tally, Array, list[int]]:
        good = block.good()
        matrices = self._by_band(good)
        ranks = [
            _rank(item[:, rows[:, None], rows], kinds[rows], item.dtype)
            for item in matrices[good.columns["surveyed"]]
            for rows in groups
        ]
        return block.tally(), matrices.sum(axis=0, dtype=np.result_type(matrices, float)), ranks

    def fit_transform(self, X: AnyArray, y: Any = None) -> AnyArray:
        """`fit`, then `transform`. Lazy matrices that fit in memory are computed only once."""
        X = persisted(X) if getattr(X, "nbytes", 0) <= memory_budget() else X
        return persisted(regrouped(self.fit(X).transform(X)))

    def transform(self, X: AnyArray) -> AnyArray:
        """Project each item; lazily if `X` is lazy."""
        frame = self._matched(X)
        axes = self._axes(frame)
        items = frame.collect(samples=self._counts(frame)).map(copy.copy(self).apply)
        return frame.wrap(items.result(), tuple(axes), axes)

    def _counts(self, frame: Frame) -> Array | None:
        """The samples (..., frequency) that the shrinkage counts."""
        if (samples := _samples(frame)) is None:
            return None
        if frame.labelled is None or not {"seconds", "bandwidth"} <= frame.labelled.coords.keys():
            return samples[..., None]
        # The samples of a narrow band repeat one another, and may be worth fewer than the rank.
        widths = frame.labelled["bandwidth"].to_numpy()
        freedom = np.maximum(2 * frame.per_item("seconds", "durations")[..., None] * widths, 2)
        return np.where(freedom < self.rank_, freedom, samples[..., None])

    def apply(self, block: Block) -> Block:
        block = flag_missing(block)
        with np.errstate(invalid="ignore"):
            reduced = congruence(self.projection_, self._by_band(block))
            if self.shrinkage != "oas":
                shrink_by(reduced, np.full(reduced.shape[:2], self.shrinkage))
            elif "samples" in block.columns:
                shrink_oas(reduced, block.columns["samples"])
        block = block.flag((np.einsum("nfii->nf", reduced) == 0).any(axis=1), Status.CONSTANT)
        return block.holding(reduced if self.frequencies_ else reduced[:, 0])

    def _axes(self, frame: Frame) -> dict[str, Any]:
        names = frame.channels if self.rank_ == frame.width else None
        bands = {"frequency": self.frequencies_} if self.frequencies_ else {}
        return bands | {"channel": names, "channel2": names}


def _samples(frame: Frame) -> Array | None:
    return frame.per_item("samples", "sample counts") if "samples" in frame.coords else None


def _scales(matrices: Array, kinds: Array) -> Array:
    """For matrices (frequency, p, p): what gives each kind of channel a mean power of 1."""
    alike = kinds == kinds[:, None]
    powers = np.einsum("fii->fi", matrices).real @ alike / alike.sum(axis=0)
    scales: Array = np.where(powers > 0, powers, 1) ** -0.5
    return scales


def _rank(matrices: Array, kinds: Array, dtype: Any) -> int:
    """The rank that matrices (frequency, p, p) have together.

    Signals are rounded to what their file stores, which fills the lost directions with faint
    noise. So the rank also ends at a cliff in the eigenvalues, if all below it is faint.
    """
    total = matrices.sum(axis=0, dtype=np.result_type(matrices, float))
    sizes = np.sqrt(abs(total.diagonal()))
    # Filtering leaves rounding errors on a constant channel.
    live = sizes * _scales(total[None], kinds)[0] > 1e-10
    values = scipy.linalg.eigvalsh(total[live][:, live] / sizes[live] / sizes[live, None])[::-1]
    values = values[values > singular_below(np.dtype(dtype)) * len(total)]
    cliffs = (values[1:] < _FAINT * values[:1]) & (values[:-1] > _CLIFF * values[1:])
    return int(cliffs.argmax()) + 1 if cliffs.any() else len(values)


def _typical(ranks: Array, most: int, shrinks: bool) -> int:
    """Shrinkage mends the items that lack a little rank. Without it, follow the least of them."""
    if not len(ranks := ranks[ranks > 0]):
        return most
    middle = np.sort(ranks)[len(ranks) // 2]
    return int(min(most, middle if shrinks else ranks[2 * ranks >= middle].min()))
