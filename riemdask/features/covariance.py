"""A covariance matrix per item."""

from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from riemdask.arrays import AnyArray, Array
from riemdask.engine.block import Block
from riemdask.engine.frame import Frame
from riemdask.features.base import Transformer, require
from riemdask.kernels.covariance import SampleMoments, sample_moments
from riemdask.kernels.hermitian import as_complex, interleave
from riemdask.status import Status


def oas_shrinkage(count: Any, size: int, concentration: Any) -> Any:
    """The OAS weight of the identity, given tr S² / (tr S)², in scikit-learn's form."""
    excess = (count + 1) * (concentration - 1 / size)
    return _ratio_up_to_one(concentration + 1, excess)


def _ratio_up_to_one(numerator: Any, denominator: Any) -> Any:
    return numerator / np.maximum(np.maximum(numerator, denominator), np.finfo(float).tiny)


def _oas(moments: SampleMoments, size: int) -> Any:
    return oas_shrinkage(moments.count, size, moments.concentration)


def _ledoit_wolf(moments: SampleMoments, size: int) -> Any:
    noise = np.maximum(moments.kurtosis - moments.concentration, 0) / np.maximum(moments.count, 1)
    return _ratio_up_to_one(noise, moments.concentration - 1 / size)


_SHRINKAGE = {"sample": None, "oas": _oas, "ledoit_wolf": _ledoit_wolf}


class Covariance(Transformer):
    """Signals (..., channel, sample) to covariance matrices (..., channel, channel2).

    A sample counts only if all its channels are there. With x the n valid samples less their mean,
    S = ∑ x xᴴ / n. Shrinkage gives (1 − ρ) S + ρ (tr S / p) I, which has full rank even for n ≤ p.
    Complex signals are shrunk as real ones of 2p channels.

    Parameters
    ----------
    method
        ``"sample"``; ``"oas"`` (Chen, Wiesel, Eldar and Hero 2010); ``"ledoit_wolf"`` (Ledoit and
        Wolf 2004).
    center
        Whether to subtract the mean. Without, the signals are taken to have mean zero.
    """

    def __init__(self, method: str = "sample", *, center: bool = True) -> None:
        self.method = method
        self.center = center

    def fit(self, X: AnyArray, y: Any = None) -> Self:
        """Note the channels. Nothing is computed."""
        self._learn_channels(self.frame(X))
        return self

    def frame(self, X: Any) -> Frame:
        require(
            self.method in _SHRINKAGE,
            f"Unknown method {self.method!r}. Choose {', '.join(_SHRINKAGE)}.",
        )
        return super().frame(X)

    def apply(self, block: Block) -> Block:
        is_complex = block.values.dtype.kind == "c"
        items = interleave(block.values) if is_complex else block.values
        moments = sample_moments(items, block.nodata, bool(self.center))
        block = block.flag(moments.count == 0, Status.NO_DATA)
        block = block.flag(moments.count <= self.center, Status.TOO_FEW_SAMPLES)
        block = block.flag(moments.trace == 0, Status.CONSTANT)
        block = block.flag(~np.isfinite(moments.trace), Status.INVALID_POINT, "values overflow")
        matrices = moments.covariance
        if rule := _SHRINKAGE[self.method]:
            _shrink(matrices, rule(moments, items.shape[1]), moments.trace)
        return block.holding(2 * as_complex(matrices) if is_complex else matrices)

    def _axes(self, frame: Frame) -> dict[str, list[str] | None]:
        return {"channel": frame.channels, "channel2": frame.channels}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags


def _shrink(matrices: Array, shrinkage: Array, traces: Array) -> None:
    matrices *= (1 - shrinkage)[:, None, None]
    np.einsum("nii->ni", matrices)[:] += (shrinkage * traces / matrices.shape[1])[:, None]
