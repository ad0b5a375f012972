"""A simulated farming region of any size: fields, seasons and clouds."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit, ndtri

from riemdask.arrays import Array
from riemdask.datasets.landscape import Landscape, Region
from riemdask.errors import InputError

# Plausible reflectances (× 10 000) of soil, green leaves and straw.
BANDS = {
    "B02": (900, 350, 800), "B03": (1200, 700, 1100), "B04": (1500, 350, 1500),
    "B08": (2300, 4600, 2900), "B11": (3100, 1800, 3300), "B12": (2600, 850, 2100),
    "B05": (1750, 1100, 1850), "B06": (2000, 3300, 2350), "B07": (2150, 4300, 2650),
    "B8A": (2400, 4750, 3050), "B01": (850, 400, 750), "B09": (800, 1400, 950),
    "B10": (300, 300, 300),
}  # fmt: skip
# When the leaves come and go (as a share of the year), and their least and greatest cover.
CROPS = {
    "barley": (0.19, 0.47, 0.15, 0.85), "forest": (0.30, 0.84, 0.40, 0.95),
    "grassland": (0.15, 0.90, 0.55, 0.80), "maize": (0.47, 0.78, 0.02, 0.90),
    "orchard": (0.31, 0.80, 0.35, 0.65), "potato": (0.40, 0.66, 0.02, 0.85),
    "rapeseed": (0.13, 0.50, 0.35, 0.90), "sunflower": (0.44, 0.70, 0.02, 0.75),
    "wheat": (0.22, 0.53, 0.15, 0.90),
}  # fmt: skip
_CLOUD, _POOL = 60, 2048


def simulate_crops(
    shape: tuple[int, int] = (512, 512),
    *,
    n_dates: int = 24,
    n_bands: int = 10,
    cloud_cover: float = 0.25,
    seed: int = 0,
    tile: int | tuple[int, int] | None = None,
) -> Region:
    """Simulate one year of Sentinel-2-like scenes of fields with nine crops.

    A pixel depends on its position and the seed alone, so a larger region extends a smaller one
    and tiles change nothing. The values are made up: accuracies on them say nothing of real ones.

    Returns
    -------
    cube
        Lazy (time, band, y, x) of the given `shape`, NaN under clouds.
    truth
        Lazy (y, x): each pixel's crop, as its place in the attribute `classes`.
    fields
        Lazy (y, x): a number per field.
    polygons()
        The fields as a GeoDataFrame, with their `label`.
    """
    if not (1 <= n_bands <= len(BANDS) and n_dates >= 1):
        raise InputError(f"Simulate 1 to {len(BANDS)} bands, on at least one date.")
    source = Simulator((n_dates, n_bands, *shape), cloud_cover, seed=seed, tile=tile)
    dates = np.datetime64("2023-01-01", "ns") + (365 * source.times).astype("timedelta64[D]")
    return source.region({"time": dates, "band": list(BANDS)[:n_bands]})


@dataclass(eq=False)
class Simulator(Landscape):
    cloud_cover: float

    classes = tuple(CROPS)
    dtype = np.dtype(np.int16)
    nodata = -9999.0

    @property
    def times(self) -> Array:
        return (np.arange(self.shape[0]) + 0.5) / self.shape[0]

    def read(self, rows: slice, columns: slice) -> Array:
        y, x = np.arange(rows.start, rows.stop), np.arange(columns.start, columns.stop)
        fields, owners = np.unique(self.fields(y, x), return_inverse=True)
        curves = self.curves(fields)
        pixels = self.pixels(y, x)
        draws = [(self._uniform(pixels, stream) * _POOL).astype(np.intp) for stream in (3, 4)]
        tile = np.empty((*self.shape[:2], len(y), len(x)), self.dtype)
        for date, scene in enumerate(tile):
            curves[date].take(owners, axis=1, out=scene, mode="clip")
            for pool, draw in zip(self._noise, draws, strict=True):
                scene += pool[date].take(draw, axis=1, mode="clip")
            np.copyto(scene, np.int16(self.nodata), where=self._clouds(date, y, x))
        return tile

    def curves(self, fields: Array) -> Array:
        """The spectrum of each field on each date, (time, band, field)."""
        rise, fall, low, high = np.array(list(CROPS.values()))[self.codes(fields)].T
        early, late, vigour, wet = (ndtri(self._uniform(fields, n)) for n in range(5, 9))
        grown = expit((self.times[:, None] - rise - 0.012 * early) / 0.025)
        ripe = expit((self.times[:, None] - fall - 0.012 * late) / 0.02)
        green = (low + (high - low) * (grown - ripe)) * (1 + 0.05 * vigour)
        straw = 0.5 * (1 - green) * ripe * expit((fall + 0.12 - self.times[:, None]) / 0.03)
        shares = ((1 - green - straw) * (1 + 0.08 * wet), green, straw)
        spectra = np.array(list(BANDS.values()))[: self.shape[1]].T
        mixed: Any = sum(s[:, None] * e[:, None] for s, e in zip(shares, spectra, strict=True))
        curves: Array = np.rint(mixed).astype(self.dtype)
        return curves

    @cached_property
    def _noise(self) -> Array:
        """Two pools of series (2, time, band, draw); a pixel's noise is one of each."""
        random = np.random.default_rng(self.seed)
        dates, bands = self.shape[:2]
        haze = random.standard_t(5, (2, dates, 1, _POOL)).clip(-8, 8)
        ground = random.standard_normal((2, 1, bands, _POOL))
        sensor = random.standard_normal((2, dates, bands, _POOL))
        noise: Array = np.rint(70 * haze + 35 * ground + 55 * sensor).astype(self.dtype)
        return noise

    def _clouds(self, date: int, y: Array, x: Array) -> Array:
        """Smooth noise on a coarse lattice, cut at a level that changes from date to date."""
        (top, down), (left, right) = np.divmod(y / _CLOUD, 1), np.divmod(x / _CLOUD, 1)
        nodes = self.pixels(np.arange(top[0], top[-1] + 2), np.arange(left[0], left[-1] + 2))
        lattice = self._uniform(nodes.astype(np.int64), 100 + date).astype(np.float32)
        i, j = (top - top[0]).astype(int), (left - left[0]).astype(int)
        down, right = down.astype(np.float32)[:, None], right.astype(np.float32)
        lines = lattice[:, j] * (1 - right) + lattice[:, j + 1] * right
        share = 2 * self.cloud_cover * self._uniform(np.array([date]), 9)[0]
        cloudy: Array = lines[i] * (1 - down) + lines[i + 1] * down < 0.5 + 0.2 * ndtri(
            min(share, 1)
        )
        return cloudy
