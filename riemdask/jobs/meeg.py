"""From recordings to matrices, and from those to the model that suits their target."""

import copy
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask
import numpy as np
import pandas as pd
import xarray as xr
from sklearn.pipeline import Pipeline

from riemdask.arrays import as_list
from riemdask.engine.execution import current_client
from riemdask.engine.frame import Frame
from riemdask.engine.scratch import at_hand, memory_budget
from riemdask.errors import listed, require
from riemdask.learn.domains import Domain, domain_codes
from riemdask.learn.pipelines import one_line, steps_of
from riemdask.meeg import models
from riemdask.meeg.cohorts import open_cohort, write_cohort
from riemdask.meeg.decoder import Decoder
from riemdask.meeg.evaluation import coordinate
from riemdask.meeg.filterbank import FilterBank
from riemdask.meeg.recordings import Recordings
from riemdask.meeg.subjects import coordinate_name
from riemdask.status import Status

_MOST_CODES = 5
_LEAST_SHARE = 0.1
_SHOWN = ("site", "subject", "session", "recording", "onset", "label")
_DOMAINS: dict[str, Domain] = {"session": ("subject", "session"), "none": None}


@contextmanager
def estimated(recordings: Recordings, bank: FilterBank) -> Iterator[xr.DataArray]:
    """The matrices, for which no recording is read twice."""
    matrices = bank.transform(recordings)
    if matrices.nbytes <= memory_budget() or current_client():
        yield at_hand(matrices)
        return
    with tempfile.TemporaryDirectory(dir=dask.config.get("temporary-directory", None)) as folder:
        write_cohort(recordings, Path(folder, "cohort.zarr"), bank)
        yield open_cohort(Path(folder, "cohort.zarr"))


def choose_model(
    items: xr.DataArray,
    target: str,
    task: str | None,
    method: str,
    domain: str | None,
    **options: Any,
) -> Pipeline:
    """Text and up to five whole numbers are classes. The domain is the finest that they vary in."""
    values = pd.Series(coordinate(items, target)).replace("", None).dropna()
    if task is None:
        coded = values.dtype.kind not in "iuf" or (
            (values % 1 == 0).all() and values.nunique() <= _MOST_CODES
        )
        numbers = pd.to_numeric(values, errors="coerce")
        require(
            numbers.notna().all() or numbers.nunique() <= _MOST_CODES,
            f"The {target} holds numbers, and also {values[numbers.isna()].head(1).tolist()}. "
            "Correct that, or pass --task classify.",
        )
        task = "classify" if coded and method not in ("spoc", "gopsa", "intercept") else "regress"
    if domain is None:
        varied = (name for name in ("subject", "site") if name in items.coords)
        varied = (n for n in varied if _varies(values, pd.Series(items[n]), task == "regress"))
        domain = "site" if method in ("gopsa", "intercept") else next(varied, "none")
    chosen = _DOMAINS.get(domain, coordinate_name(domain))
    for name in as_list(chosen):
        coordinate(items, name)
    if task == "regress":
        return models.regressor(method, domain=chosen, **options)  # type: ignore[arg-type]
    require(not options.pop("label_means"), "Label means are for the methods gopsa and intercept.")
    return models.classifier(method, domain=chosen, **options)  # type: ignore[arg-type]


def _varies(values: pd.Series, domains: pd.Series, is_number: bool) -> bool:
    """Within most domains, and by more than a subject's age does between two visits."""
    if is_number:
        values = pd.to_numeric(values, errors="coerce")
        within = values - values.groupby(domains).transform("mean")
        if within.var() < _LEAST_SHARE * values.var():
            return False
    return bool((values.groupby(domains).nunique() > 1).mean() > 0.5)


def describe(model: Pipeline) -> str:
    return "Model: " + ", ".join(map(one_line, steps_of(model)))


def prediction_table(
    decoder: Decoder, matrices: xr.DataArray, label_means: Mapping[str, float], same: bool | None
) -> pd.DataFrame:
    """A row per item. `same` says whether domains named like training ones are those."""
    table = pd.DataFrame({name: matrices[name] for name in _SHOWN if name in matrices.coords})
    model = _for_new_items(decoder.model_, matrices, label_means, same)
    features = at_hand(model[:-1].transform(at_hand(matrices)))
    predictions = model[-1].predict(features).compute()
    table["prediction"] = predictions
    if hasattr(model[-1], "predict_proba"):
        table = table.join(model[-1].predict_proba(features).to_pandas().add_prefix("probability_"))
    table["status"] = [Status(code).name.lower() for code in predictions["status"].to_numpy()]
    return table


def _for_new_items(
    fitted: Pipeline, matrices: xr.DataArray, label_means: Mapping[str, float], same: bool | None
) -> Pipeline:
    """A copy that knows the label means, and takes no new domain for a training one unasked."""
    model, frame = copy.deepcopy(fitted), Frame.of(matrices, ("frequency", "channel", "channel2"))
    for step in steps_of(model):
        if hasattr(step, "label_means"):
            step.label_means = {**(step.label_means or {}), **label_means}
        if getattr(step, "domains_", None) is None or same:
            continue
        names, _ = domain_codes(frame, step.domain)
        shared = [str(name) for name in names if name in list(step.domains_)]
        require(
            same is False or not shared,
            f"The training data also have {listed(shared)}. Pass --same-domains if they are "
            "the same people or sites, or --new-domains if only the names are.",
        )
        step.domains_ = np.array([f"{name} in training" for name in step.domains_])
    return model
