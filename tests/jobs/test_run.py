import inspect
import json
import re
import shutil

import geopandas
import pytest
import rasterio
import shapely

import riemdask as rd
from riemdask.jobs.jobfile import Source, read_job
from riemdask.jobs.run import run_job

JOB = """
[source]
paths = "scenes"

[ingest]
output = "out/cube.zarr"

[train]
labels = "labels.tif"
max_per_class = 50
folds = 0
output = "out/crops.model"

[map]
smooth = 1
output = "out/crops.tif"
picture = "out/crops.png"

[assess]
labels = "labels.tif"
output = ["out/report.html", "out/report.csv"]
"""


@pytest.fixture(scope="module")
def inputs(region, tmp_path_factory):
    folder, cube = tmp_path_factory.mktemp("job"), region.cube[..., :48, :48].compute()
    (folder / "scenes").mkdir()
    for scene in cube:
        scene.rio.to_raster(folder / "scenes" / f"{str(scene.time.values)[:10]}.tif")
    region.truth[:48, :48].drop_attrs(deep=False).rio.to_raster(folder / "labels.tif")
    return folder


@pytest.fixture
def run(inputs, tmp_path):
    shutil.copytree(inputs, tmp_path, dirs_exist_ok=True)

    def run(text=JOB, *, dry=False, overwrite=False):
        (tmp_path / "job.toml").write_text(text)
        run_job(tmp_path / "job.toml", (lines := []).append, dry=dry, overwrite=overwrite)
        return "\n".join(lines)

    return run


def test_a_dry_run_weighs_the_workers_against_the_tiles(run):
    batch = '[cluster]\njobqueue = "slurm"\njob_options = { cores = 4, memory = "2GiB" }\n'
    plan = run(JOB + batch, dry=True)
    assert re.search(r"Workers: 1, each with 4 threads and about 5\d\d\.\d+ MiB\.\n\[", plan)
    plan = run(JOB + batch.replace("2GiB", "200MiB") + "workers = 16", dry=True)
    assert "200MiB is too little" in plan and "only 1 worker busy" in plan
    assert "Workers: 2, each with 1 thread " in run(JOB + "[cluster]\nworkers = 2", dry=True)
    assert "Workers" not in run(dry=True)


def test_a_job_runs_whole_and_then_only_what_changed(run, tmp_path):
    plan = run(dry=True)
    assert "Tiles: 1 of 48 × 48" in plan and "4.50 kiB" in plan
    assert not (tmp_path / "out").exists()
    assert float(re.search(r"Overall accuracy: (\S+)", run())[1]) > 0.9
    names = ["crops.model", "crops.png", "crops.tif", "cube.zarr", "report.csv", "report.html"]
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == names
    with rasterio.open(tmp_path / "out" / "crops.tif") as raster:
        provenance = json.loads(raster.tags()["provenance"])
    assert provenance["model_file"]["name"] == "crops.model"
    assert len(provenance["cube"]["sources"]) == 16 and str(tmp_path) not in str(provenance)
    assert run().count("Up to date") == 4
    with pytest.raises(rd.InputError, match=r"map\.output: .* exists"):
        run(JOB.replace("smooth = 1", ""))
    assert run(JOB.replace("smooth = 1", ""), overwrite=True).count("Up to date") == 2
    next((tmp_path / "scenes").iterdir()).touch()
    assert run(dry=True, overwrite=True).count("would write") == 4


def test_a_job_trains_on_some_bands_of_a_table_and_classifies_parcels(run, tmp_path):
    cube = rd.open_cube(tmp_path / "scenes", bands=["blue", "green", "red", "nir"])
    samples = rd.extract_samples(cube, tmp_path / "labels.tif", max_per_class=30)
    table = samples.to_series().unstack("band").reset_index(names=["sample", "date"])
    table = table.assign(label=samples.label.values[table["sample"]], extra=range(len(table)))
    table.to_csv(tmp_path / "series.csv", index=False)
    fields = shapely.points(samples.x, samples.y)
    geopandas.GeoSeries(fields, crs=cube.rio.crs).to_file(tmp_path / "fields.gpkg")
    job = f"""
        source = {{paths = "scenes", bands = {cube.band.values.tolist()}}}
        map.output = "crops.tif"
        parcels = {{parcels = "fields.gpkg", output = "classes.gpkg"}}
        [train]
        table = "series.csv"
        bands = {cube.band.values.tolist()}
        folds = 0
        output = "crops.model"
    """
    assert f"Pixel value = class: 0 = {samples.label.values.min()}, 1 = " in run(job)
    predicted = geopandas.read_file(tmp_path / "classes.gpkg")["predicted"]
    assert (predicted == samples.label.values).mean() > 0.9
    smoothed = job.replace("map.output", "map.smooth = 1\nmap.output")
    assert "Up to date: classes.gpkg" in run(smoothed, overwrite=True)
    retrained = job.replace("folds = 0", 'method = "linear"')
    assert "[parcels] would write" in run(retrained, dry=True, overwrite=True)
    with pytest.raises(rd.InputError, match=r"parcels\.output: fields.gpkg is an input"):
        run(job.replace("classes.gpkg", "fields.gpkg"), overwrite=True)
    with pytest.raises(rd.InputError, match="To score parcels"):
        rd.assess(tmp_path / "classes.gpkg", tmp_path / "labels.tif")


def test_a_job_that_was_cut_short_goes_on(run, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("riemdask.plot.maps.plot_map", lambda _: 1 / 0)
        run()
    assert run().count("Up to date") == 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("smooth =", "smoth =", "map.smoth: unknown. Did you mean smooth"),
        ("[assess]", "[asses]", "asses: unknown. Did you mean assess"),
        ("smooth = 1", 'smooth = "much"', "map.smooth: Input should be a valid number"),
        ("smooth = 1", "smooth = 1,5", "line 15.*\\n.*decimal point"),
        ("smooth = 1", "smooth = 100", "map: Smooth over"),
        ("folds = 0", 'method = "forest"', "train.method: .*'centroid'"),
        ("folds = 0", 'bands = "red"', "train.bands is for a table"),
        ("[map]", '[parcels]\nparcels = "no.shp"\noutput = "a.gpkg"\n[map]', "parcels.parcels: "),
        ("folds = 0", "beta = 1", "train: 'default' has no beta"),
        ("folds = 0", "window = 4", "train: A window's size"),
        ("folds = 0", 'season = ["March", "May"]', "train: Cannot read the season"),
        ('output = "out/crops.tif"', "", "map.output: it is missing"),
        ("out/crops.tif", "labels.tif", "map.output: labels.tif is an input"),
        ("out/crops.png", "out/crops.gif", "map: .*crops.gif"),
        ("out/cube.zarr", "out/cube.nc", "ingest.output: "),
        ("report.csv", "report.doc", "assess.output: .*report.doc"),
        ('"labels.tif"\noutput', '"absent.gpkg"\noutput', "assess.labels: .*absent.gpkg"),
        ('"scenes"', '"nowhere"', "source: .*nowhere"),
        ('"scenes"', '"scenes"\nstart = 2031-01-01', "source: "),
        ("[map]", "[cluster]\nworkers = 0\n[map]", "cluster"),
        ("smooth = 1", 'model = "other.model"', "map.model: give either"),
    ],
)
def test_a_mistake_is_named_by_its_key_before_any_work(run, tmp_path, old, new, message):
    with pytest.raises(rd.InputError, match=message):
        run(JOB.replace(old, new))
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_as_people_save_it(tmp_path, encoding):
    clean, saved = JOB.replace("scenes", "scènes"), tmp_path / "saved.toml"
    (tmp_path / "clean.toml").write_text(clean)
    text = clean.replace("[map]", "[Map]").replace("max_per_class = 50", 'Max-Per-Class = "50"')
    saved.write_text(text, encoding, newline="\r\n")
    assert read_job(saved) == read_job(tmp_path / "clean.toml")


def test_the_source_has_every_argument_of_open_cube():
    assert list(Source.model_fields)[1:] == list(inspect.signature(rd.open_cube).parameters)[1:]
