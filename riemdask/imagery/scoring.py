"""Take a batch of pixels through all steps of a model, dropping the bad ones on the way."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.utils import get_tags

from riemdask.arrays import Array
from riemdask.engine.block import Block, as_float
from riemdask.features.base import Estimator, Transformer
from riemdask.learn.base import UNFAMILIAR, Labeller
from riemdask.points import Points
from riemdask.status import Status


@dataclass(frozen=True)
class Scorer:
    """Gives `Points` with a part for each layer of the map."""

    steps: list[Any]
    classes: Array
    probabilities: bool

    @cached_property
    def blanks(self) -> dict[str, Any]:
        """What each layer holds for a pixel with no label."""
        label = np.uint8(255) if len(self.classes) < 256 else np.uint16(65535)
        blanks: dict[str, Any] = {"label": label, "confidence": np.float32(np.nan)}
        if isinstance(head := self.steps[-1], Labeller) and head.knows_unfamiliar:
            blanks[UNFAMILIAR] = np.uint8(255)
        if self.probabilities:
            blanks["probability"] = np.full(len(self.classes), np.nan, np.float32)
        return blanks

    def __call__(self, block: Block) -> Block:
        status = block.status.copy()
        layers = {k: np.full((len(block), *blank.shape), blank) for k, blank in self.blanks.items()}
        pixels = replace(block, index=np.arange(len(block))).good()
        for step in self.steps:
            for stage in _guard, self._classify if step is self.steps[-1] else _transform:
                if len(pixels):
                    pixels = stage(step, pixels)
                    status[pixels.index] = pixels.status
                    pixels = pixels.good()
        if len(pixels):
            found = {**pixels.columns, **pixels.values.parts, "label": pixels.values.code}
            for name, layer in layers.items():
                layer[pixels.index] = found[name]
        return replace(block, values=Points(layers), status=status)

    def _classify(self, head: Any, pixels: Block) -> Block:
        if isinstance(head, Labeller):
            if not self.probabilities:
                return head.classify(pixels)
            pixels = head.probabilities(pixels)
            table, codes = pixels.values, pixels.values.argmax(axis=1)
        else:
            table, codes = self._ask(head, pixels.values)
        confidence = table[np.arange(len(codes)), codes]
        return pixels.holding(
            Points({"code": codes, "confidence": confidence, "probability": table})
        )

    def _ask(self, head: Any, values: Any) -> tuple[Array, Array]:
        """The probabilities and the codes from another library's classifier."""
        order = np.argsort(self.classes)
        codes = order[np.searchsorted(self.classes, np.ravel(head.predict(values)), sorter=order)]
        if hasattr(head, "predict_proba"):
            return head.predict_proba(values), codes
        return np.full((len(codes), len(self.classes)), np.nan), codes


def _transform(step: Any, pixels: Block) -> Block:
    if isinstance(step, Transformer):
        return step.apply(pixels)
    return pixels.holding(np.asarray(step.transform(pixels.values)))


def _guard(step: Any, pixels: Block) -> Block:
    if isinstance(step, Estimator):
        return step.guard(pixels)
    if isinstance(pixels.values, Points):
        return pixels
    # Another library's step may work in place, and a tile may be computed again.
    values = as_float(pixels.values, pixels.nodata)
    pixels = pixels.holding(values.copy(order="K") if values is pixels.values else values)
    missing = ~np.isfinite(pixels.values).reshape(len(pixels), -1)
    tags = get_tags(step)
    tolerant = tags.input_tags.allow_nan or tags.no_validation
    return pixels.flag(missing.all(axis=1) if tolerant else missing.any(axis=1), Status.NO_DATA)
