"""A mean and a covariance matrix per item."""

from typing import Any

from riemdask.engine.block import Block
from riemdask.engine.frame import Frame
from riemdask.errors import require
from riemdask.features.base import Descriptor
from riemdask.features.covariance import SHRINKAGE, shrunk_moments


class Gaussian(Descriptor):
    """Signals (..., channel, sample) to `Points` with a `location` and a `scatter`.

    These are the mean (..., p) and the covariance (..., p, p) of the valid samples: `NCMSG` with
    all textures at 1. Their space is `Gaussians`.

    Parameters
    ----------
    method
        ``"sample"``, ``"oas"`` or ``"ledoit_wolf"``, as in `Covariance`.
    """

    def __init__(self, method: str = "sample") -> None:
        self.method = method

    def frame(self, X: Any) -> Frame:
        require(
            self.method in SHRINKAGE,
            f"Unknown method {self.method!r}. Choose {', '.join(SHRINKAGE)}.",
        )
        frame = super().frame(X)
        require(frame.values.dtype.kind != "c", "Gaussian takes real values. Try Covariance.")
        return frame

    def apply(self, block: Block) -> Block:
        return shrunk_moments(block, self.method, center=True)
