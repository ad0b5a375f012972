"""The committed notebooks are clean, and run on real data as their own-data cells say."""

import json
import re
from pathlib import Path

import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pandas as pd
import pytest

FOLDER = Path(__file__).parents[1] / "notebooks"
NAMES = sorted(path.stem for path in FOLDER.glob("*.ipynb"))
MACHINE = r"/(tmp|home|root|Users)/|site-packages|tcp://|127\.0\.0\.1|localhost|\b\d\d:\d\d:\d\d\b"


def read(name):
    return nbformat.read(FOLDER / f"{name}.ipynb", as_version=4)


def code_cells(name):
    return [cell for cell in read(name).cells if cell.cell_type == "code"]


def test_the_readme_lists_all_six():
    listed = re.findall(r"\((\w+)\.ipynb\)", (FOLDER / "README.md").read_text())
    assert sorted(listed) == NAMES and len(NAMES) == 6


@pytest.mark.parametrize("name", NAMES)
def test_a_notebook_is_stored_as_one_clean_run(name):
    notebook, cells = read(name), code_cells(name)
    outputs = [output for cell in cells for output in cell.outputs]
    figures = [
        each.data.pop("image/png") for each in outputs if "image/png" in each.get("data", ())
    ]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert len(figures) >= 2
    assert not [each for each in outputs if "traceback" in each or each.get("name") == "stderr"]
    assert not re.search(f"{MACHINE}|jupyter.widget", json.dumps([outputs, notebook.metadata]))
    assert set(notebook.metadata) == {"kernelspec", "language_info"}
    assert all(set(cell.metadata) <= {"tags"} for cell in notebook.cells)
    assert sum("own-data" in cell.metadata.get("tags", ()) for cell in cells) == 1
    assert notebook.cells[0].source.startswith("# ") and "simulated" in notebook.cells[0].source
    assert (FOLDER / f"{name}.ipynb").stat().st_size < 500_000


@pytest.fixture
def run_on_own_data(data, tmp_path, monkeypatch):
    """Run a notebook on threads, with the commented lines of its own-data cell as that cell.

    `files` gives the names in those lines to real data, and `columns` their real column names.
    """
    monkeypatch.chdir(tmp_path)

    def run(name, files, kind="data", **columns):
        for link, target in files.items():
            Path(link).parent.mkdir(parents=True, exist_ok=True)
            Path(link).symlink_to(data / target)
        variables = {}
        for cell in code_cells(name):
            source, tags = cell.source, cell.metadata.get("tags", ())
            if "own-data" in tags:
                commented = re.search(f"# With your own {kind}:\n((# .*\n)+)", source)[1]
                source = re.sub("(?m)^# ", "", commented)
                for example, real in columns.items():
                    source = source.replace(f'"{example}"', f'"{real}"')
            if "client" not in tags:
                exec(source, variables)
        return variables

    yield run
    plt.close("all")


@pytest.mark.filterwarnings("ignore:.*labelled features are left out")
def test_the_crop_map_of_slovenia(run_on_own_data):
    files = {"scenes": "scenes", "clouds": "clouds", "fields.gpkg": "LULC.gpkg"}
    files = {link: f"slovenia/{target}" for link, target in files.items()}
    found = run_on_own_data("crop_map", files, crop="LULC_NAME")["found"]
    assert found["riemdask"].overall.value > 0.6 and "forest" in found["riemdask"].classes.index


def test_the_shifts_on_rondonia(run_on_own_data, data):
    pd.read_csv(data / "rondonia" / "samples.csv.gz").to_csv("series.csv", index=False)
    accuracy = run_on_own_data("robust_descriptors", {}, crop="label")["accuracy"]
    assert accuracy.iloc[0]["NC-MSG, beta = 0.01"] > accuracy.iloc[0]["raw series"] > 0.7


@pytest.mark.parametrize(
    ("kind", "files", "shape"),
    [
        ("radar image", {"scene": "polsar_manitoba/full_pol"}, (201, 101)),
        (
            "hyperspectral image",
            {"image.npy": "indian_pines/Indian_pines_corrected.npy"},
            (145, 145),
        ),
    ],
)
def test_the_clusters_of_real_images(run_on_own_data, kind, files, shape):
    found = run_on_own_data("clustering", files, kind)
    codes = found["maps"]["affine-invariant"]
    assert codes.shape == shape and set(range(found["n_clusters"])) == set(np.unique(codes))


@pytest.mark.filterwarnings("ignore:No α gives the domain")
def test_the_sites_on_real_recordings(run_on_own_data, data):
    """These subjects are of one site, and their ages are not predictable: the sites are made up."""
    table = pd.read_csv(data / "mental_arithmetic" / "subject-info.csv")
    table.assign(site=[f"clinic {n % 3}" for n in table.index]).to_csv("subjects.csv", index=False)
    rest = (data / "mental_arithmetic").glob("*_1.edf")
    errors = run_on_own_data("aligning_sites", {f"study/{p.name}": p for p in rest})["errors"]
    assert errors.shape == (12, 5) and np.isfinite(errors).all(axis=None)


@pytest.mark.filterwarnings("ignore:The Lasso kept no")
def test_the_baselines_on_real_connectomes(run_on_own_data, data):
    files = {}
    for subject in (data / "connectomes").glob("NAP_*"):
        files[f"cohort/{subject.name}/dwi.mat"] = subject / "structural" / "DTI_CM.mat"
        files[f"cohort/{subject.name}/bold.mat"] = subject / "functional" / "BOLD_rsfMRI.mat"
    summary = run_on_own_data("structure_to_function", files)["evaluation"].summary()
    assert summary.loc["training mean", "correlation"] == pytest.approx(0.638, abs=1e-3)


def test_the_hybrid_pca_of_mental_arithmetic(run_on_own_data):
    files = {"study": "mental_arithmetic", "subjects.csv": "mental_arithmetic/subject-info.csv"}
    found = run_on_own_data("hybrid_pca", files, diagnosis="Count quality")
    assert found["model"].n_subjects_.values.tolist() == [5, 7]
    assert (found["tests"]["group"].p > 0.05).all()
