import gzip

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from typer.testing import CliRunner

import riemdask as rd
from riemdask.cli.main import app
from riemdask.connectivity import StructureToFunction, read_connectomes, read_subjects
from riemdask.storage.grids import read_grid, read_names
from riemdask.storage.matrices import read_array

SERIES = np.random.default_rng(0).normal(size=(9, 6)).round(3)
COUNTS = np.random.default_rng(0).integers(50, size=(6, 6)) * (1 - np.eye(6, dtype=int))
NAMES = ["Précuneus L", "V1", "3b", "d", "e", "f"]
NAMED = pd.DataFrame(SERIES, columns=NAMES)

TEXTS = {
    "plain": NAMED.to_csv(index=False, header=False),
    "spaces": NAMED.to_string(index=False, header=False),
    "header": NAMED.to_csv(index=False, sep="\t"),
    "index": NAMED.to_csv(),
    "numbered": pd.DataFrame(SERIES).to_csv(index=False),
    "atlas labels": pd.DataFrame(SERIES, columns=[2, 3, 5, 8, 11, 1001]).to_csv(index=False),
    "time column": NAMED.set_axis(np.arange(9) * 0.72).to_csv(index_label="time"),
    "R": NAMED.to_csv(sep=" ", index_label=False),
    "decimal commas": NAMED.to_csv(index=False, sep=";", decimal=",").replace("\n", ";\r\n"),
    "title": f"# a, b, c\nRest, run 1\n\n{NAMED.to_csv(index=False)},,,,,\nEnd\n",
}


@pytest.mark.parametrize("form", TEXTS)
def test_text_as_people_save_it(form, tmp_path):
    (tmp_path / "x.csv").write_text(TEXTS[form], "utf-8-sig")
    found = read_grid(tmp_path / "x.csv")
    assert_array_equal(found, SERIES)
    if "V1" in TEXTS[form]:
        assert found["columns"].values.tolist() == NAMES


@pytest.mark.parametrize("options", [{}, {"index": False}, {"header": False}])
@pytest.mark.parametrize("names", [None, NAMES])
def test_counts_are_told_from_their_headers(options, names, tmp_path):
    text = pd.DataFrame(COUNTS, names, names).to_csv(**options)
    (tmp_path / "x.csv.gz").write_bytes(gzip.compress(text.encode()))
    assert_array_equal(read_array(tmp_path / "x.csv.gz"), COUNTS)


@pytest.mark.parametrize("options", [{}, {"index_label": "roi"}, {"index": False, "header": False}])
def test_an_empty_diagonal_is_no_header(options, tmp_path):
    matrix = np.where(np.eye(6), np.nan, COUNTS + COUNTS.T)
    pd.DataFrame(matrix).to_csv(tmp_path / "x.csv", float_format="%d", **options)
    assert_array_equal(read_grid(tmp_path / "x.csv"), matrix)


@pytest.mark.parametrize(
    "text",
    [
        "L a\nR b\nc\n",
        "L a,R b,c",
        "Name\nL a\n\nR b\nc",
        "index\tname\tside\n1\tL a\tl\n2\tR b\tr\n3\tc\tl",
        "1,L a\n2,R b\n3,c",
        "# LUT\n1 L a 0 0 9 0\n2  R b 1 2 3 0\n3 c 4 5 6 0",
    ],
)
def test_lists_of_names(text, tmp_path):
    (tmp_path / "x.txt").write_text(text)
    assert read_names(tmp_path / "x.txt") == ["L a", "R b", "c"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("x.csv", b"1,2,3\n4,x,6\n7,8,9", "line 2, column 2: 'x' is not a number"),
        ("x.csv", b"1,2,3\n4,5\n7,8,9", "line 2: there are 2 cells"),
        ("x.csv", b"1,2,3\n#NUM!,5,6\n7,8,9", "line 2, column 1: '#NUM!' is not a number"),
        ("x.csv", b"\n", "is empty"),
        ("x.txt", b"1\n2\n3", "holds no matrix"),
        ("x.mat", b"MATLAB", "Cannot read"),
        ("x.npy", b"", "Cannot read"),
    ],
)
def test_bad_files_are_named(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(rd.InputError, match=message) as error:
        read_array(tmp_path / name)
    assert name in str(error.value)


def test_variables_structs_cells_and_stacks(tmp_path):
    path, cells = tmp_path / "x.mat", np.empty(3, object)
    cells[:] = SERIES, SERIES[:5], SERIES[:7]
    stack = np.dstack([COUNTS, 2 * COUNTS, 3 * COUNTS])
    sparse = scipy.sparse.csc_array(COUNTS * 1.0)
    scipy.io.savemat(path, {"study": {"sc": stack, "tr": 2}, "ts": cells, "one": sparse})
    structure, series = read_connectomes(path, path, structure_key="study.sc", series_key="ts")
    assert_array_equal(structure[1], 2 * COUNTS)
    assert_array_equal(series[1], SERIES[:5])
    assert_array_equal(read_subjects(path, "one")["x"].toarray(), COUNTS)
    with pytest.raises(rd.InputError, match=r"holds study\.sc, ts, one\. Name the variable"):
        read_subjects(path)
    np.save(tmp_path / "objects.npy", cells)
    with pytest.raises(rd.InputError, match="Cannot read"):
        read_subjects(tmp_path / "objects.npy")


def test_matlab_files_in_hdf5(tmp_path):
    with h5py.File(tmp_path / "x.mat", "w", userblock_size=512) as file:
        file["ts"] = SERIES.T
        file.create_dataset("all", (1, 2), h5py.ref_dtype)[0] = [file["ts"].ref] * 2
    with (tmp_path / "x.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    assert_array_equal(read_array(tmp_path / "x.mat", "ts"), SERIES)
    assert_array_equal(read_array(tmp_path / "x.mat", "all"), [SERIES] * 2)


@pytest.mark.parametrize(
    ("structure", "series", "first"),
    [
        ("sub-{0:02}/dwi/sub-{0:02}_ses-1_sc", "func/bold{0}", "sub-01"),
        ("sc/sub-{0}_ses-1_sc", "sub-{0}/run-1", "sub-1"),
    ],
)
def test_files_are_paired_by_subject(structure, series, first, tmp_path):
    for n in 1, 2, 10:
        for kind, pattern in ("a", structure), ("b", series):
            (path := tmp_path / kind / pattern.format(n)).parent.mkdir(parents=True, exist_ok=True)
            np.save(path, np.full((3, 3), n))
    structure, series = read_connectomes(tmp_path / "a", tmp_path / "b")
    assert next(iter(structure)) == first
    assert [series[name][0, 0] for name in structure] == [1, 2, 10]
    path.with_suffix(".npy").unlink()
    with pytest.raises(rd.InputError, match="'sub-10' has a structural matrix but no series"):
        StructureToFunction().fit(*read_connectomes(tmp_path / "a", tmp_path / "b"))


def run(line):
    return CliRunner().invoke(app, ["connectivity", *line.split()], catch_exceptions=False).stdout


def test_the_commands_from_simulation_to_prediction(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["=1+1", "<b>x</b>", r"$\bad$", *"defgh"]
    (tmp_path / "names.txt").write_text("\n".join(names))
    twins = (f"{n};{n // 2}" for n in range(1, 41))
    (tmp_path / "twins.csv").write_text("\n".join(["Subject;Family", *twins]))
    run("simulate c --subjects 40 --regions 8 --times 200")
    data = "c/structure c/series/*.csv --regions names.txt"
    printed = run(
        f"train {data} -o m --table twins.csv --leave-out family --report r.html --report r.csv"
    )
    assert "training mean" in printed and "training mean" in (tmp_path / "r.html").read_text()
    scores = pd.read_csv("r.csv").set_index(["predictor", "subject"])
    assert scores["fold"]["model", "sub-002"] == scores["fold"]["model", "sub-003"]
    assert scores["relative"]["model"].mean() < 0.8 * scores["relative"]["training mean"].mean()

    cohort = rd.simulate_connectomes(40, 8, n_times=200)
    expected = StructureToFunction().fit(cohort.structure, cohort.series).predict(cohort.structure)
    for name in "p.npy", "p.mat":
        run(f"predict c/structure --model m -o {name}")
        assert_allclose(read_subjects(name), expected, atol=1e-5)
    run("predict c/structure/sub-002.csv --model m -o p.csv")
    table = pd.read_csv("p.csv", index_col=[0, 1])
    assert_allclose(table, expected[1], atol=1e-5)
    assert table.columns[0] == "'=1+1"

    assert "Expected false pairs" in run(f"select {data} --splits 20 -o s.html -o s.csv")
    page, pairs = (tmp_path / "s.html").read_text(), pd.read_csv("s.csv")
    assert "&lt;b&gt;x" in page and "<b>" not in page
    own = pairs.query("functional_1 == structural_1 and functional_2 == structural_2")
    assert len(own) > 10 and (own["correlation"] > 0).all() and "'=1+1" in set(own["functional_1"])

    (tmp_path / "twins.csv").write_text("subject,group\nsub-001,a\nsub-001,b")
    with pytest.raises(rd.InputError, match=r"line 3.* listed twice"):
        run(f"train {data} --table twins.csv")
    with pytest.raises(FileExistsError):
        run(f"train {data} -o m")
    with pytest.raises(rd.InputError, match="is an input"):
        run(f"select {data} -o c/series/sub-001.csv --overwrite")
