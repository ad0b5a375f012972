"""The steps of a model."""

from collections.abc import Iterator
from typing import Any

from sklearn.pipeline import Pipeline


def steps_of(model: Any) -> Iterator[Any]:
    """The steps of nested pipelines, and of the best model of a search."""
    if isinstance(model, Pipeline):
        for _, step in model.steps:
            yield from steps_of(step)
    elif hasattr(model, "best_estimator_"):
        yield from steps_of(model.best_estimator_)
    elif model is not None and model != "passthrough":
        yield model


def one_line(step: Any) -> str:
    """A step with its settings."""
    return " ".join(repr(step).split())
