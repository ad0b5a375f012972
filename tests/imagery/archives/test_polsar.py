import shutil

import numpy as np
import pytest
import rasterio
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

import riemdask as rd
from riemdask.imagery.grid import grid_of
from tests.helpers import matrices

HEIGHT, WIDTH = 14, 20
TRUTH = np.tile(np.arange(WIDTH) >= WIDTH // 2, (HEIGHT, 1)).astype(np.uint8)


@pytest.fixture
def speckle():
    """Single-look matrices (y, x, 3, 3) of two classes that differ only in their phases."""
    centre = matrices(1, 3, dtype=complex)[0] + 2 * np.outer([1, 1j, -1], [1, -1j, -1])
    roots = np.linalg.cholesky([centre, centre.conj()])[TRUTH]
    noise = np.random.default_rng(0).standard_normal((HEIGHT, WIDTH, 3, 1, 2)) @ [1, 1j]
    return (roots @ noise) @ (roots @ noise).conj().mT


def polsarpro(folder, pixels):
    """A C3 folder as PolSARpro writes it when it is not asked for headers."""
    folder.mkdir(parents=True)
    (folder / "config.txt").write_text(f"Nrow\r\n{HEIGHT}\r\n---------\r\nNcol\r\n{WIDTH}\r\n")
    for i, j in zip(*np.triu_indices(3), strict=True):
        element = pixels[..., i, j]
        parts = {"": element.real} if i == j else {"_real": element.real, "_imag": element.imag}
        for part, values in parts.items():
            values.astype("<f4").tofile(folder / f"C{i + 1}{j + 1}{part}.bin")
    return folder


def test_a_window_gives_the_mean_of_the_valid_matrices(tmp_path, speckle):
    speckle[4, 4] = 0
    folder = polsarpro(tmp_path / "C3", speckle)
    valid = np.ones((HEIGHT, WIDTH), "<f4")
    valid[4, 5] = 0
    valid.tofile(folder / "mask_valid_pixels.bin")
    cube = rd.open_cube(folder, tile=6)
    for bands in cube, cube.isel(band=slice(None, None, -1)):
        with pytest.warns(rd.BadItemsWarning, match="2 with no data"):
            means = (
                make_pipeline(rd.Window(3), rd.Multilook()).fit_transform(bands.compute()).values
            )
        assert_allclose(means[5, 5], speckle[4:7, 4:7].reshape(9, 3, 3)[2:].mean(0), rtol=1e-5)
        assert_allclose(means[0, 0], speckle[:2, :2].mean((0, 1)), rtol=1e-5)


def test_a_saved_model_maps_classes_that_differ_in_phase(tmp_path, speckle):
    cube = rd.open_cube(polsarpro(tmp_path / "C3", speckle), tile=8)
    samples = rd.extract_samples(cube, cube[0, 0].copy(data=TRUTH), window=5, max_per_class=30)
    model = make_pipeline(rd.Window(5), rd.Multilook(), rd.NearestCentroid())
    rd.save_model(model.fit(samples, samples.label), tmp_path / "model")
    rd.write_cube(cube, tmp_path / "cube.zarr")
    result = rd.predict_map(rd.load_model(tmp_path / "model"), rd.open_cube(tmp_path / "cube.zarr"))
    inner = np.r_[:8, 12:WIDTH]
    assert_array_equal(result.label[:, inner], TRUTH[:, inner])
    with pytest.raises(rd.InputError, match="all elements of a matrix"):
        rd.Multilook().fit(samples[:, :4, :, 0])


def test_dated_folders_are_a_series_and_a_broken_one_is_named(tmp_path, speckle):
    first = polsarpro(tmp_path / "20210105" / "C3", speckle)
    second = shutil.copytree(first, tmp_path / "20210117" / "C3")
    assert rd.open_cube(tmp_path).shape == (2, 9, HEIGHT, WIDTH)
    (second / "C22.bin").write_bytes(b"\0" * 40)
    with pytest.raises(rd.InputError, match=r"20210117/C3/C22\.bin has 40 bytes"):
        rd.open_cube(tmp_path)
    (second / "C22.bin").unlink()
    with pytest.raises(rd.InputError, match=r"20210117/C3 lacks C22\.bin"):
        rd.open_cube(tmp_path)


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize("name", ["full_pol/C3", "full_pol/T3", "dual_pol/C2_VVVH"])
def test_manitoba_has_the_values_and_grid_that_rasterio_reads(data, name):
    folder = data / "polsar_manitoba" / name
    cube = rd.open_cube(folder)
    assert len(cube.band) == len(list(folder.glob("[CT]*.bin")))
    for band in cube.band.values[::-1]:
        with rasterio.open(folder / f"{band}.bin") as raster:
            assert_array_equal(cube.sel(band=band), raster.read())
    assert grid_of(cube).transform == raster.transform
    assert grid_of(cube).crs == raster.crs


def test_covariance_and_coherency_matrices_are_equally_far_apart(data):
    """T3 is C3 in another basis, which a wrong sign or place of an element would break."""
    distances = []
    for name in "C3", "T3":
        cube = rd.open_cube(data / "polsar_manitoba" / "full_pol" / name)
        means = (
            make_pipeline(rd.Window(3), rd.Multilook()).fit_transform(cube[..., :20, :20]).values
        )
        distances.append(rd.distance(means, means[0, 0]))
    assert_allclose(*distances, atol=1e-4)
