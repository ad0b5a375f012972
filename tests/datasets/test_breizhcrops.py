"""The reader, on simulated parcels written in the published layout."""

import shutil

import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from typer.testing import CliRunner

import riemdask as rd
from riemdask.cli.main import app
from tests.helpers import no_compute

L1C = "B1,B2,B3,B4,B5,B6,B7,B8,B8A,B9,B10,B11,B12".split(",")  # noqa: SIM905
L2A = [band for band in L1C if band not in ("B1", "B9", "B10")]
QA, FLAGS = ["QA10", "QA20", "QA60"], ["CLD", "EDG", "SAT"]
CODES = {"barley": "ORH", "wheat": "BTH", "maize": "MIS"}
DAYS = pd.date_range("2017-01-03", periods=60, freq="6D").as_unit("ns")


def write_region(root, region, columns, level="L1C", count=30, h5=True):
    """Returns the reflectances and labels. The first parcel has 20 dates; two more are unusable."""
    parcels = rd.simulate_parcels(6 * count, n_dates=60, seed=int(region[-1])).compute()
    parcels = parcels[parcels.label.isin(list(CODES))][:count]
    parcels["band"] = [band.replace("B0", "B") for band in parcels.band.values]
    folder, rows = root / "2017" / level, []
    (folder / region / "csv").mkdir(parents=True)
    mapping = [(n, n, name, code) for n, (name, code) in enumerate(CODES.items())]
    pd.DataFrame(mapping, columns=["", "id", "classname", "code"]).to_csv(
        root / "classmapping.csv", index=False
    )
    with h5py.File(folder / (f"{region}.h5" if h5 else "other.h5"), "w") as file:
        for n, parcel in enumerate(parcels):
            table = parcel.T.to_pandas()[: 60 if n else 20].astype(float) * 1e4
            table = table.assign(**dict.fromkeys(QA + FLAGS, 0), doa=DAYS[: len(table)])
            key = f"{'/long/path/' * (level == 'L2A')}csv/{region}/{600 + n}.csv"
            file[key] = table.assign(doa=table.doa.astype(np.int64))[columns].to_numpy(float)
            if not h5:
                pd.concat([table[::-1], table[:1]]).to_csv(
                    folder / region / "csv" / f"{600 + n}.csv"
                )
            rows.append((0.0, 600 + n, CODES[parcel.label.item()], key, n, len(table)))
    rows += [(0.0, 1, "XYZ", "absent", 98, 60), (0.0, 2, "BTH", "absent", 99, 0)]
    names = ["meanQA60", "id", "CODE_CULTU", "path", "idx", "sequencelength"]
    pd.DataFrame(rows, columns=names).to_csv(folder / f"{region}.csv")
    return parcels


@pytest.mark.parametrize(
    ("level", "columns", "h5"),
    [
        ("L1C", [*L1C, *QA, "doa"], True),
        ("L1C", [*sorted(L1C), *QA, "doa"], True),
        ("L1C", [*L1C, *QA, "doa"], False),
        ("L2A", ["doa", *L2A, *FLAGS], True),
        ("L2A", [*L2A, "doa", *FLAGS], True),
    ],
)
def test_every_known_order_of_columns(tmp_path, level, columns, h5):
    written = write_region(tmp_path, "frh01", columns, level, 8, h5)
    read = rd.open_breizhcrops(tmp_path, "frh01", level=level, n_dates=None, dates=True)
    assert read.band.values.tolist() == (L1C if level == "L1C" else L2A)
    assert_allclose(read[1:], written.sel(band=read.band.values)[1:], rtol=1e-6)
    assert_array_equal(read.label, written.label)
    assert_array_equal(read.date[1], DAYS)
    assert np.isnan(read[0, :, 20:]).all()


def test_dates_are_drawn_in_order_by_parcel_and_seed(tmp_path):
    for region in "frh01", "frh02":
        write_region(tmp_path, region, [*L1C, *QA, "doa"], count=5)
    with no_compute():
        assert rd.open_breizhcrops(tmp_path, ["frh01", "frh02"]).shape == (10, 13, 45)
    both = rd.open_breizhcrops(tmp_path, ["frh01", "frh02"], dates=True)
    steps = np.diff(both.date).astype(int)
    assert steps[0].min() == 0 and steps[1].min() > 0 and np.isfinite(both).all()
    assert_array_equal(both[5:], rd.open_breizhcrops(tmp_path, "frh02"))
    assert not np.array_equal(both[5:], rd.open_breizhcrops(tmp_path, "frh02", seed=1))


def test_the_real_index_and_class_mapping(data, tmp_path):
    write_region(tmp_path, "frh04", [*L1C, *QA, "doa"], count=2, h5=False)
    index = data / "breizhcrops" / "frh04_L1C_index_first12rows.csv"
    shutil.copyfile(index, tmp_path / "2017" / "L1C" / "frh04.csv")
    shutil.copyfile(data / "breizhcrops" / "classmapping.csv", tmp_path / "classmapping.csv")
    parcels, expected = rd.open_breizhcrops(tmp_path, "frh04"), pd.read_csv(index)
    assert_array_equal(parcels.label, expected.classname)
    assert_array_equal(parcels.parcel, expected.id)


def test_bad_files_are_named(tmp_path):
    write_region(tmp_path, "frh01", ["B1", "B7", *L1C[2:10], "B8", *L1C[11:], *QA, "doa"], count=4)
    with pytest.raises(rd.InputError, match="Cannot tell the order"):
        rd.open_breizhcrops(tmp_path, "frh01")
    with pytest.raises(rd.InputError, match=r"no .*frh02\.csv"):
        rd.open_breizhcrops(tmp_path)
    (path := tmp_path / "2017" / "L1C" / "frh01.h5").write_bytes(path.read_bytes()[:3000])
    with pytest.raises(rd.InputError, match=r"Cannot read .*frh01\.h5"):
        rd.open_breizhcrops(tmp_path, "frh01")


def experiment(source, folder):
    result = CliRunner().invoke(app, ["breizhcrops", str(source), "-o", str(folder / "out.png")])
    assert result.exit_code == 0, result.exception
    assert (folder / "out.png").read_bytes().startswith(b"\x89PNG")
    return pd.read_csv(folder / "out.csv", index_col=[0, 1])


def test_the_experiment_runs_on_the_published_layout(tmp_path):
    for region in "frh01", "frh02", "frh03", "frh04":
        write_region(tmp_path, region, [*L1C, *QA, "doa"], count=15)
    table = experiment(tmp_path, tmp_path)
    assert table.shape == (20, 6)
    assert table.iloc[0].max() > 0.7


def test_on_rondonia_ncmsg_loses_less_than_the_gaussians(data, tmp_path):
    for _, curves in experiment(data / "rondonia" / "samples.csv.gz", tmp_path).groupby("change"):
        losses = curves.iloc[0] - curves.iloc[5:].mean()
        assert losses["NC-MSG, KL"] < min(losses["Gaussian, KL"], losses["second moment, KL"])
