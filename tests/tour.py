"""Every command on small simulated files, run by any Python that has riemdask."""

import json
import shlex
import subprocess

import geopandas
import numpy as np

import riemdask as rd
from tests.hpca.recordings import write_cohort

CORE = [
    "demo",
    "ingest scenes -o cube.zarr",
    "train cube.zarr --labels labels.tif --max-per-class 40 --folds 2 -o crops.model",
    "map cube.zarr --model crops.model -o crops.tif --workers 2",
    "parcels scenes --parcels fields.gpkg --model crops.model -o classified.gpkg",
    "assess crops.tif --labels labels.tif -o accuracy.html",
    "cluster cube.zarr -k 3 --method tyler --max-pixels 200 -o tyler.tif",
    "cluster cube.zarr -k 3 --method subspace --rank 2 --max-pixels 200 -o subspace.zarr",
    "run job.toml",
    "breizhcrops --simulate 100",
    "connectivity simulate brains --subjects 20 --regions 6",
    "connectivity train brains/structure brains/series -o brain.model --report brain.html",
    "connectivity predict brains/structure --model brain.model -o predicted.mat",
    "connectivity simulate dense --subjects 20 --regions 4",  # A full graph has its own kernel.
    "connectivity select dense/structure dense/series --splits 5 -o stable.html",
    "meeg evaluate stored.zarr --target task --folds 2 -o scores.html",
    "meeg train stored.zarr --target task -o task.model",
    "meeg predict stored.zarr --model task.model --same-domains -o tasks.csv",
]
OF_RECORDINGS = [
    "meeg features study --bands 8-30 -o cohort.zarr --workers 1",
    "meeg evaluate study --bands 8-30 --target task --folds 2",
    "meeg train study --bands 8-30 --target task --method csp -o csp.model --patterns csp.png",
    "meeg predict study --model task.model --same-domains -o read.csv",
    "hpca study --table study/groups.csv --group diagnosis --average --band 2 9 -o power.html",
]

_JOB = """
[source]
paths = "scenes"

[train]
labels = "labels.tif"
max_per_class = 40
folds = 0
output = "job/crops.model"

[map]
smooth = 1
output = "job/crops.zarr"
picture = "job/crops.png"
"""
# One process runs them all, which spares the imports.
_RUNNER = """
import contextlib, io, json, sys, traceback
from riemdask.cli.main import main

endings = []
for sys.argv[1:] in json.loads(sys.argv[1]):
    try:
        with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO())):
            main()
    except SystemExit as stop:
        endings.append(stop.code)
    except Exception:
        endings.append(traceback.format_exc())
print(json.dumps(endings))
"""


def write_inputs(folder):
    region = rd.simulate_crops((40, 40), n_dates=16, n_bands=4)
    for name in "scenes", "study":
        (folder / name).mkdir(parents=True)
    for scene in region.cube.compute():
        scene.rio.to_raster(folder / "scenes" / f"{np.datetime_as_string(scene.time, 'D')}.tif")
    region.truth.drop_attrs(deep=False).rio.to_raster(folder / "labels.tif")
    corner = region.cube.odc.geobox[:6, :6].extent
    geopandas.GeoSeries([corner.geom], crs=corner.crs.wkt).to_file(folder / "fields.gpkg")
    (folder / "job.toml").write_text(_JOB)
    write_cohort(folder / "study", ["patient", "control"] * 4)
    windows = rd.meeg.open_recordings(folder / "study").windows(5)
    rd.meeg.write_cohort(windows, folder / "stored.zarr", rd.FilterBank((8, 30)))
    return folder


def endings(python, commands, folder, environment=None):
    """For each command: 0, or else its message or traceback."""
    arguments = [python, "-c", _RUNNER, json.dumps(list(map(shlex.split, commands)))]
    printed = subprocess.check_output(arguments, cwd=folder, env=environment)
    return dict(zip(commands, json.loads(printed), strict=True))
