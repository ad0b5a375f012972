"""The whole job on a simulated region."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np

from riemdask.datasets.crops import simulate_crops
from riemdask.errors import InputError
from riemdask.imagery.cube import open_cube
from riemdask.imagery.maps import write_map
from riemdask.imagery.predict import predict_map
from riemdask.imagery.samples import extract_samples
from riemdask.imagery.stores import write_cube
from riemdask.learn.default import default_classifier
from riemdask.plot.maps import plot_maps, save_figure
from riemdask.report.accuracy import accuracy_report
from riemdask.storage.atomic import write_bytes
from riemdask.storage.models import save_model

_OUTPUTS = ("accuracy.txt", "cube.zarr", "labels.tif", "crops.model", "crops.tif", "crops.png")
_HEADING = "riemdask demo: simulated data, so the accuracy says nothing of real crops.\n"


def run_demo(directory: Path, tell: Callable[[str], None]) -> None:
    """Simulate, train on a fifth of the fields, map, and score the other fields."""
    report, store, labels, model_file, map_file, picture = (directory / name for name in _OUTPUTS)
    is_ours = report.is_file() and report.read_bytes().startswith(_HEADING.encode())
    if not is_ours and (taken := [name for name in _OUTPUTS if (directory / name).exists()]):
        raise InputError(f"{directory} already holds {', '.join(taken)}. Choose another folder.")
    write_bytes(report, _HEADING.encode(), overwrite=True)

    region = simulate_crops((512, 512))
    tell(f"Simulating {region.cube.sizes['time']} cloudy scenes of 512 × 512 pixels: {store}")
    write_cube(region.cube, store, overwrite=True)
    cube, truth = open_cube(store), region.truth.compute()
    surveyed = region.fields.compute() % 5 == 0
    truth.where(surveyed, truth.nodata).rio.to_raster(
        labels, tags={"classes": json.dumps(truth.classes)}, compress="deflate"
    )

    samples = extract_samples(cube, labels, max_per_class=800)
    tell(f"Training on {len(samples):,} pixels (the first run compiles the kernels): {model_file}")
    model = default_classifier().fit(samples, samples.label)
    save_model(model, model_file, overwrite=True)

    tell(f"Mapping: {map_file}")
    result = predict_map(model, cube).compute()
    write_map(result, map_file, overwrite=True)

    names = np.array([*result.label.classes, ""])
    predicted = names[np.minimum(result.label.to_numpy(), len(names) - 1)]
    expected, unseen = np.array(truth.classes)[truth], ~surveyed.to_numpy()
    text = accuracy_report(expected[unseen], predicted[unseen], "Held-out")
    write_bytes(report, f"{_HEADING}{text}\n".encode(), overwrite=True)
    panels = {"Simulated truth": truth.to_numpy(), "Map": result.label.to_numpy()}
    save_figure(plot_maps(panels, truth.classes), picture, overwrite=True)
    tell(f"{text} (simulated fields that the model did not see)\nPicture: {picture}")
