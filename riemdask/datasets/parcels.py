"""Simulated series of parcel means, with the clouds left in."""

import dask.array as da
import numpy as np
import xarray as xr

from riemdask.arrays import Array
from riemdask.datasets.crops import BANDS, CROPS, Simulator
from riemdask.errors import InputError

_CHUNK = 4096
_CLOUD = 5000.0


def simulate_parcels(
    n_parcels: int, *, n_dates: int = 45, n_bands: int = 13, seed: int = 0
) -> xr.DataArray:
    """Simulate lazy reflectances (item, band, time) of nine crops, with the coordinate `label`.

    As in BreizhCrops, no cloud is masked: a quarter of the dates are hazy or overcast, which gives
    heavy tails. The values are made up: accuracies on them say nothing of real ones.
    """
    if not (1 <= n_bands <= len(BANDS) and n_dates >= 1 and 1 <= n_parcels <= 10**8):
        raise InputError(f"Simulate 1 to 10⁸ parcels of 1 to {len(BANDS)} bands, on some dates.")
    simulator = Simulator((n_dates, n_bands, 1, n_parcels), 0.0, seed=seed)
    parcels = da.arange(n_parcels, chunks=_CHUNK)
    values = parcels.map_blocks(
        _series,
        simulator,
        new_axis=(1, 2),
        chunks=(parcels.chunks[0], n_bands, n_dates),
        meta=np.empty((0, 0, 0), np.float32),
    )
    labels = np.array(list(CROPS))[simulator.codes(np.arange(n_parcels))]
    coords = {"label": ("item", labels), "band": list(BANDS)[:n_bands]}
    return xr.DataArray(values, dims=("item", "band", "time"), coords=coords, name="parcels")


def _series(parcels: Array, simulator: Simulator) -> Array:
    ground = simulator.curves(parcels).T.astype(np.float32)
    count, bands, dates = ground.shape
    weather, sensor = np.random.default_rng([simulator.seed, parcels[0]]).spawn(2)
    cover = (4 * weather.random((count, 1, dates), np.float32) - 3).clip(0) ** 2
    noise = sensor.standard_normal((count, bands, dates), np.float32)
    series: Array = (ground + cover * (_CLOUD - ground) + (40 + 300 * cover) * noise) / 1e4
    return series
