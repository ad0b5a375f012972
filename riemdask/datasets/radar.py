"""A simulated polarimetric radar image, with its speckle."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from riemdask.arrays import Array
from riemdask.datasets.landscape import Landscape, Region
from riemdask.errors import InputError
from riemdask.imagery.polarimetry import element_names

# The powers of surface, double-bounce and volume scattering in dB, and the first two's coherence.
COVERS = {
    "bare soil": (-11, -20, -25, 0.5),
    "crops": (-9, -13, -18, 0.3j),
    "forest": (-7, -10, -10, 0),
    "town": (-2, 2, -9, 0.6 - 0.3j),
    "water": (-19, -28, -32, 0.6),
}
_FIELD_DB = 0.8


def simulate_radar(
    shape: tuple[int, int] = (256, 256),
    *,
    n_looks: int = 3,
    seed: int = 0,
    tile: int | tuple[int, int] | None = None,
) -> Region:
    """Simulate one image of coherency matrices, with the bands of a PolSARpro T3 folder.

    Each of five land covers has a matrix T, which a field scales by about ±0.8 dB. A pixel is the
    mean of kkᴴ over `n_looks` circular Gaussian vectors k of that covariance, so it is a Wishart
    sample (Goodman 1963). Tiles change nothing. The values are made up: accuracies on them say
    nothing of real ones.

    Returns
    -------
    `cube`, `truth` and `fields`, as from `simulate_crops`.
    """
    if n_looks not in range(1, 101):
        raise InputError("Simulate 1 to 100 looks.")
    source = _Radar((1, 9, *shape), n_looks, seed=seed, tile=tile)
    return source.region({"band": element_names("T", 3)})


def coherency_matrices() -> Array:
    """The matrix T of each of the `COVERS`, (cover, 3, 3)."""
    *decibels, coherence = np.array(list(COVERS.values())).T
    amplitudes = 10 ** (np.real(decibels).T / 20)
    matrices = np.tile(np.eye(3, dtype=complex), (len(COVERS), 1, 1))
    matrices[:, 0, 1], matrices[:, 1, 0] = coherence, coherence.conj()
    scaled: Array = amplitudes[:, :, None] * matrices * amplitudes[:, None]
    return scaled


@dataclass(eq=False)
class _Radar(Landscape):
    n_looks: int

    classes = tuple(COVERS)
    dtype = np.dtype(np.float32)
    nodata = np.nan

    def read(self, rows: slice, columns: slice) -> Array:
        y, x = np.arange(rows.start, rows.stop), np.arange(columns.start, columns.stop)
        fields, pixels = self.fields(y, x), self.pixels(y, x)
        roots = np.linalg.cholesky(coherency_matrices())[self.codes(fields)]
        roots *= 10 ** (_FIELD_DB * ndtri(self._uniform(fields, 3)) / 20)[..., None, None]
        total = np.zeros_like(roots)
        for streams in 10 + np.arange(6 * self.n_looks).reshape(-1, 6):
            normal = np.stack([ndtri(self._uniform(pixels, int(n))) for n in streams], axis=-1)
            look = roots @ normal.view(complex)[..., None]
            total += look * look.mT.conj() / (2 * self.n_looks)
        bands = []
        for row, column in zip(*np.triu_indices(3), strict=True):
            element = total[..., row, column]
            bands += [element.real] if row == column else [element.real, element.imag]
        return np.array([bands], self.dtype)
