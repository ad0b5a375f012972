"""The default model beside a random forest, on spatial folds of the real data sets."""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import f1_score

import riemdask as rd
from benchmarks.common import row
from tests.helpers import calibration_error, spatial_folds
from tests.real import FOLDER, indian_pines

SEEDS = 5


@dataclass
class Task:
    samples: xr.DataArray
    tested: list
    """One mask of test items per fold."""
    masked: float = 0.0

    def draw(self, seed):
        dates = np.random.default_rng(seed).random(self.samples.shape[::2]) >= self.masked
        return self.samples.where(xr.DataArray(dates, dims=("item", "time")))


def design_tasks():
    """The sets on which the model was designed."""
    tasks = {}
    for name, folder in ("Rondônia", "rondonia"), ("Mato Grosso", "mato_grosso"):
        samples = rd.read_samples(FOLDER / folder / "samples.csv.gz")
        tested = [spatial_folds(samples) == fold for fold in range(3)]
        tasks[name], tasks[f"{name}, 30% masked"] = (
            Task(samples, tested),
            Task(samples, tested, 0.3),
        )
    cube = rd.open_cube(FOLDER / "slovenia" / "scenes", masks=FOLDER / "slovenia" / "clouds")
    samples = rd.extract_samples(cube, FOLDER / "slovenia" / "LULC.tif").dropna("time")
    columns, rows = ~cube.odc.geobox.transform @ (samples.x.values, samples.y.values)
    return tasks | {"Slovenia": Task(samples, [(rows // 20 + columns // 20) % 2 == 1])}


def other_tasks(design):
    """Other bands, seasons and splits of the same sets, and another sensor."""
    rondonia, mato, slovenia = (design[name] for name in ("Rondônia", "Mato Grosso", "Slovenia"))
    years = mato.samples.date.dt.year.values[:, 0]
    cube, truth = indian_pines()
    rows, columns = np.nonzero(truth)
    spectra = cube.values[:, rows, columns].T.reshape(-1, 4, 50).astype(float)
    pines = xr.DataArray(
        spectra,
        {
            "label": ("item", truth[rows, columns]),
            "group": ("item", rows // 10 * 15 + columns // 10),
        },
        ("item", "band", "time"),
    )
    four = rondonia.samples.sel(band=["B02", "B03", "B04", "B08"])
    return {
        "Rondônia, 4 bands, every other date": Task(four[..., ::2], rondonia.tested),
        "Rondônia, a third to train": Task(rondonia.samples, [~t for t in rondonia.tested]),
        "Mato Grosso, 2 bands": Task(mato.samples[:, :2], mato.tested),
        "Mato Grosso, unseen seasons": Task(mato.samples, [years == 2014, years == 2013]),
        "Slovenia, blocks swapped": Task(slovenia.samples, [~slovenia.tested[0]]),
        "Slovenia, one date": Task(slovenia.samples[..., :1], slovenia.tested),
        "Indian Pines, spectra as 4 series": Task(pines, [(rows // 10 + columns // 10) % 2 == 1]),
    }


def interpolated(values):
    steps, filled = np.arange(values.shape[-1]), values.copy()
    for item in filled:
        if not (valid := np.isfinite(item[0])).all():
            item[:] = [np.interp(steps, steps[valid], band[valid]) for band in item]
    return filled.reshape(len(values), -1)


def scores(task, seed):
    """Errors and macro-F1 of the model and of the forest; the model's calibration error."""
    samples, found = task.draw(seed), []
    flat, labels = interpolated(samples.values), samples.label.values
    for test in task.tested:
        model = rd.default_classifier().set_params(kerneldiscriminant__random_state=seed)
        model.fit(samples[~test], labels[~test])
        forest = RandomForestClassifier(200, random_state=seed, n_jobs=-1)
        forest.fit(flat[~test], labels[~test])
        ours, confidence = (
            model.predict(samples[test]),
            model.predict_proba(samples[test]).max("class"),
        )
        known = np.isin(labels[test], model.classes_)
        found.append((labels[test], ours, forest.predict(flat[test]), confidence, known))
    truth, ours, theirs, confidence, known = map(np.concatenate, zip(*found, strict=True))
    f1 = (f1_score(truth, p, labels=np.unique(truth), average="macro") for p in (ours, theirs))
    gaps = (calibration_error(confidence[k], (ours == truth)[k]) for k in (known, slice(None)))
    return len(truth), (ours != truth).sum(), (theirs != truth).sum(), *f1, *gaps


def table(tasks):
    names = "Errors", "forest's", "Ratio", "Macro-F1", "forest's", "Calibration error"
    row("Data", "Tested", *names, "with unseen classes", header=True)
    ratios = []
    for name, task in tasks.items():
        count, ours, theirs, *rest = np.mean([scores(task, seed) for seed in range(SEEDS)], axis=0)
        ratios.append(ours / theirs)
        counts = (f"{x:.0f}" for x in (count, ours, theirs))
        row(name, *counts, f"{ratios[-1]:.2f}", *(f"{x:.3f}" for x in rest))
    print(f"\nMean ratio: {np.mean(ratios):.3f}\n")


if __name__ == "__main__":
    table(design := design_tasks())
    table(other_tasks(design))
