"""How six descriptors bear a change of the test data: the BreizhCrops experiment.

Collas, Breloy, Ren, Ginolhac and Ovarlez (2023). Each is classified by its nearest centroid.
"""

import warnings
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import xarray as xr
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from riemdask.arrays import AnyArray, Array
from riemdask.datasets.breizhcrops import REGIONS, open_breizhcrops
from riemdask.datasets.changes import SIZES, changes_of
from riemdask.datasets.parcels import simulate_parcels
from riemdask.engine.execution import progress
from riemdask.engine.reduction import uniform
from riemdask.errors import BadItemsWarning, require
from riemdask.features.covariance import Covariance
from riemdask.features.gaussian import Gaussian
from riemdask.features.ncmsg import NCMSG
from riemdask.geometry.euclidean import Euclidean
from riemdask.imagery.series import read_samples
from riemdask.learn.centroid import NearestCentroid
from riemdask.plot.curves import plot_shifts
from riemdask.plot.maps import save_figure
from riemdask.storage.atomic import staged

_PER_CLASS = 1000
_CHUNK = 4096


def _flattened(x: AnyArray) -> AnyArray:
    return np.nan_to_num(x).reshape(len(x), -1)  # After centring, 0 is the training mean.


def _classifiers(ncmsg: NCMSG) -> dict[str, Any]:
    pairs: dict[str, tuple[Any, Any]] = {
        "series, Euclidean": (FunctionTransformer(_flattened), Euclidean()),
        "mean, Euclidean": (FunctionTransformer(partial(np.nanmean, axis=2)), Euclidean()),
        "second moment, Euclidean": (Covariance(center=False), "euclid"),
        "second moment, KL": (Covariance(center=False), "kl"),
        "Gaussian, KL": (Gaussian(), "kl"),
        "NC-MSG, KL": (ncmsg, "kl"),
    }
    return {name: make_pipeline(a, NearestCentroid(b)) for name, (a, b) in pairs.items()}


def shift_accuracies(
    train: xr.DataArray, test: xr.DataArray, ncmsg: NCMSG, seed: int = 0
) -> xr.DataArray:
    """The accuracy (change, size, classifier) on reflectances (item, band, time) with `label`.

    Training takes up to 1000 items of each class. Both sets lose the mean of all training items,
    and then only the test set is changed. An item with no label counts as wrong.
    """
    centre = train.mean(["item", "time"], dtype=float).to_numpy()[:, None]
    require(
        abs(centre).max() < 10,
        f"The values reach {abs(centre).max():.0f} on average, and the shifts are sized for "
        "reflectances from 0 to 1. Scale them.",
    )
    labels = train["label"].to_numpy()
    order = np.argsort(uniform(np.arange(len(labels)), seed))
    drawn = np.sort(np.concatenate([order[labels[order] == k][:_PER_CLASS] for k in set(labels)]))
    models, x = _classifiers(ncmsg), train[drawn].to_numpy() - centre
    for model in models.values():
        model.fit(x, labels[drawn])
    tested, truth = test.chunk(item=_CHUNK).data.persist() - centre, test["label"].to_numpy()
    scores: list[list[Array]] = []
    changes = list(changes_of(len(centre), seed))
    with (
        warnings.catch_warnings(action="ignore", category=BadItemsWarning),
        progress(len(changes), "testing") as bar,
    ):
        for change in changes:
            changed = tested.map_blocks(change, dtype=float)
            scores.append([np.mean(m.predict(changed).compute() == truth) for m in models.values()])
            bar.update()
    coords = {"change": ["mean", "rotation"], "size": SIZES, "classifier": list(models)}
    return xr.DataArray(np.reshape(scores, (2, len(SIZES), -1)), coords, list(coords), "accuracy")


def breizhcrops_split(root: Path, level: Literal["L1C", "L2A"], seed: int) -> list[xr.DataArray]:
    """The published split: three regions to train on, and the fourth to test."""
    return [open_breizhcrops(root, r, level=level, seed=seed) for r in (REGIONS[:3], REGIONS[3])]


def table_split(path: Path, label: str) -> list[xr.DataArray]:
    """Every third group of neighbours is tested."""
    samples = read_samples(path, label)
    tested = np.unique(samples["group"], return_inverse=True)[1] % 3 == 2
    require(tested.any(), f"{path} has fewer than three groups of series. Add some.")
    return [samples[~tested], samples[tested]]


def simulated_split(count: int, seed: int) -> list[xr.DataArray]:
    """A fifth is tested, as in BreizhCrops."""
    parcels = simulate_parcels(count, seed=seed)
    return [parcels[count // 5 :], parcels[: count // 5]]


def write_shifts(accuracies: xr.DataArray, title: str, picture: Path, overwrite: bool) -> str:
    """Draw the curves, save their values beside them as CSV, and return those as text."""
    table = accuracies.to_series().unstack("classifier")[accuracies["classifier"].to_numpy()]
    with staged(picture.with_suffix(".csv"), overwrite=overwrite) as values:
        table.to_csv(values)
        save_figure(plot_shifts(accuracies, title), picture, overwrite)
    short = table.rename(index="{:.1e}".format, level="size")
    return str(short.to_string(float_format="{:.3f}".format))
