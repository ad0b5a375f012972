"""Simulated M/EEG covariances: sources of changing power, seen through a linear mix."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

import dask.array as da
import numpy as np
import scipy.linalg
import xarray as xr

from riemdask.arrays import Array
from riemdask.errors import require

type Scenario = Literal["translation", "scale", "rotation", "noise"]

_CHUNK_VALUES = 2**21


def _mixed(mixing: Array, powers: Array) -> Array:
    matrices: Array = mixing * powers[..., None, :] @ mixing.mT
    return matrices


def _bend(random: np.random.Generator, size: int, length: float) -> Array:
    """exp(V), for a random symmetric V of that norm."""
    draw = random.standard_normal((size, size))
    bend: Array = scipy.linalg.expm(length * (draw + draw.T) / np.linalg.norm(draw + draw.T))
    return bend


def _labelled(matrices: list[Array], targets: list[Array], sites: list[str]) -> xr.DataArray:
    count = len(targets[0])
    coords = {"target": np.concatenate(targets), "site": np.repeat(sites, count)}
    return xr.DataArray(
        np.concatenate(matrices),
        {name: ("item", values) for name, values in coords.items()},
        ("item", "channel", "channel2"),
    )


def simulate_shift(
    scenario: Scenario, size: float, n_items: int = 300, n_channels: int = 20, seed: int = 0
) -> tuple[xr.DataArray, xr.DataArray]:
    """A source and a target domain of matrices A diag(p) Aᵀ, with the `target` bᵀ log p.

    Both have the same powers p and targets, row by row. In the target domain (Mellot, Collas,
    Rodrigues, Engemann and Gramfort 2023):

    - ``"translation"``: A becomes exp(`size` · V) A, for a symmetric V of norm 1;
    - ``"scale"``: p becomes p^`size`;
    - ``"rotation"``: A becomes `size` · A′ + (1 − `size`) A, for a new A′;
    - ``"noise"``: each item's A has noise of standard deviation `size`, against 0.01 in the source.
    """
    random = np.random.default_rng(seed)
    source = target = random.standard_normal((n_channels, n_channels))
    powers = random.uniform(0.01, 1, (n_items, n_channels))
    values = np.log(powers) @ random.standard_normal(n_channels)
    match scenario:
        case "translation":
            target = _bend(random, n_channels, size) @ source
        case "rotation":
            target = size * random.standard_normal(source.shape) + (1 - size) * source
        case "noise":
            noise = random.standard_normal((2, n_items, *source.shape))
            source, target = source + 0.01 * noise[0], source + size * noise[1]
        case _:
            require(scenario == "scale", "Choose 'translation', 'scale', 'rotation' or 'noise'.")
    shifted = powers**size if scenario == "scale" else powers
    return (
        _labelled([_mixed(source, powers)], [values], ["source"]),
        _labelled([_mixed(target, shifted)], [values], ["target"]),
    )


def simulate_sites(
    matrix_shift: float = 0.5,
    label_shift: float = 0.17,
    n_sites: int = 6,
    n_items: int = 300,
    n_channels: int = 5,
    seed: int = 0,
) -> xr.DataArray:
    """Sites that differ in their mixing and in their mean `target`, with `n_items` each.

    Site k mixes by exp(`matrix_shift` · V_k) A, and has the powers p^(1 + k · `label_shift`), which
    also give its targets (Mellot, Collas, Chevallier, Gramfort and Engemann 2024).
    """
    random = np.random.default_rng(seed)
    mixing = random.standard_normal((n_channels, n_channels))
    slopes = random.standard_normal(n_channels)
    powers = random.uniform(0.01, 1, (n_sites, n_items, n_channels))
    powers /= np.exp(np.log(powers).mean(axis=1, keepdims=True))
    exponents = 1 + label_shift * np.arange(n_sites)
    powers = (powers / np.linalg.norm(powers)) ** exponents[:, None, None]
    matrices = [_mixed(_bend(random, n_channels, matrix_shift) @ mixing, own) for own in powers]
    return _labelled(matrices, list(np.log(powers) @ slopes), [f"site{k}" for k in range(n_sites)])


def simulate_cohort(
    n_subjects: int = 100,
    n_channels: int = 19,
    rank: int | None = None,
    n_bands: int = 7,
    n_sites: int = 3,
    seed: int = 0,
    *,
    age_ranges: Sequence[tuple[float, float]] = ((18, 88),),
) -> xr.DataArray:
    """A lazy filter bank (item, frequency, channel, channel2), with `subject`, `site` and `age`.

    Each matrix is A diag(p) Aᵀ for `rank` sources, and age is linear in log p, plus noise (Sabbagh,
    Ablin, Varoquaux, Gramfort and Engemann 2019). Sites mix the sources a little differently, and
    have gains of their own. Ages are uniform in `age_ranges`: one range for all, or one per site.
    The values are made up: scores on them say nothing of real ones.
    """
    rank = rank or n_channels
    require(
        min(n_subjects, n_bands, n_sites, rank) > 0 and rank <= n_channels,
        "Give positive sizes, and a rank of at most n_channels.",
    )
    require(
        np.shape(age_ranges) in [(1, 2), (n_sites, 2)] and all(a <= b for a, b in age_ranges),
        f"Give a list of one age range (youngest, oldest), or of {n_sites}: one for each site.",
    )
    random = np.random.default_rng(seed)
    mixing = random.standard_normal((n_channels, rank))
    mixings = np.array(
        [mixing @ _bend(random, rank, 1) * random.lognormal(0, 0.3) for _ in range(n_sites)]
    )
    sites = np.arange(n_subjects) % n_sites
    ages = random.uniform(*np.array(age_ranges)[sites % len(age_ranges)].T)
    slopes = random.standard_normal((n_bands, rank)) / np.sqrt(n_bands * rank)
    chunk = max(1, _CHUNK_VALUES // (n_bands * n_channels**2))
    matrices = da.arange(n_subjects, chunks=chunk).map_blocks(
        partial(_subjects, mixings, sites, ages, slopes, seed),
        new_axis=(1, 2, 3),
        chunks=(*da.core.normalize_chunks(chunk, (n_subjects,)), n_bands, n_channels, n_channels),
        meta=np.empty((0, 0, 0, 0)),
    )
    coords = {
        "subject": ("item", [f"sub-{n:04}" for n in range(n_subjects)]),
        "site": ("item", [f"site{k}" for k in sites]),
        "age": ("item", ages),
        "frequency": [f"band{k}" for k in range(n_bands)],
    }
    return xr.DataArray(matrices, coords, ("item", "frequency", "channel", "channel2"), "cohort")


def _subjects(
    mixings: Array, sites: Array, ages: Array, slopes: Array, seed: int, subjects: Array
) -> Array:
    noise = [np.random.default_rng([seed, n, 1]).normal(0, 0.5, slopes.shape) for n in subjects]
    logs = np.array(noise) + (ages[subjects, None, None] - 53) / 10 * slopes
    return _mixed(mixings[sites[subjects], None], np.exp(logs))
