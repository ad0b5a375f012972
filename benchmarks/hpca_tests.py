"""How often the tests of hybrid PCA reject at level 0.05. Name a part to run it alone."""

import sys
import warnings
from collections import defaultdict

import dask
import numpy as np

import riemdask as rd
from benchmarks.common import row
from tests.real import FOLDER


def p_values(power, method, regions=None, effects=None, **settings):
    """By effect, the raw p-values of all regions and groups."""
    model = rd.hpca.HybridPCA(**settings).fit(power)
    effects = effects or ["group", *["condition", "interaction"] * ("condition" in power.dims)]
    options = {"method": method, "regions": regions, "n_resamples": 199}
    with dask.config.set(scheduler="synchronous"):
        return {effect: model.test(effect, **options).p.values.ravel() for effect in effects}


def shares(results):
    """Of the p-values that were given, the share at or below 0.05."""
    found = defaultdict(list)
    for result in results:
        for effect, p in result.items():
            found[effect] += list(p[np.isfinite(p)] <= 0.05)
    return {effect: np.mean(rejected) for effect, rejected in found.items() if rejected}


def rejections(design, n_subjects, method, n_sets, change=None, regions=None, **options):
    """On simulated data with no effect, but for what `change` does to them."""

    def results():
        for seed in range(n_sets):
            power = rd.simulate_hpca(design, n_subjects, effect=0, seed=seed, **options).power
            yield p_values(change(power) if change else power, method, regions, n_basis=10)

    return shares(results())


def _show(name, method, rates):
    row(name, method, *(f"{rates[e]:.3f}" if e in rates else "" for e in _EFFECTS))


_EFFECTS = "group", "condition", "interaction"
_METHODS = "auto", "bootstrap"


def published():
    """The designs of the papers, at 15 subjects a group."""

    def shifted(power):
        return power + 0.2 * (2 * power.group - 3)

    for method in _METHODS:
        for region in 1, 5:
            options = {"regions": [region], "n_points": 20}
            _show(f"3-D, region {region}", method, rejections("3d", 15, method, 400, **options))
            rates = rejections("3d", 15, method, 50, shifted, **options)
            _show(f"3-D, region {region}, shifts ±0.2 (power)", method, rates)
        rates = rejections("multilevel", 15, method, 300, regions=[3], n_points=25)
        _show("multilevel, region 3", method, rates)


def small(*chosen):
    """Small groups, also where the model or the equality of the groups' spread fails."""

    def scaled(first, second):
        # About the mean of the design, which is the same in both groups.
        def change(power):
            mean = rd.simulate_hpca("multilevel", 1, n_points=power.sizes["frequency"])["mean"]
            return (
                mean
                + (power - mean) * np.where(power.group == 1, first, second)[:, None, None, None]
            )

        return change

    def heavy(power):
        random = np.random.default_rng(abs(hash(float(power.sum()))))
        mean = rd.simulate_hpca("multilevel", 1, n_points=power.sizes["frequency"])["mean"]
        return mean + (power - mean) / np.sqrt(random.chisquare(3, (len(power), 1, 1, 1)) / 3)

    cases = {
        "multilevel, 4 + 4": ("multilevel", 4, {}),
        "multilevel, 5 + 5": ("multilevel", 5, {}),
        "multilevel, 7 + 7": ("multilevel", 7, {}),
        "multilevel, 5 + 5, three conditions": ("multilevel", 5, {"n_conditions": 3}),
        "multilevel, 5 + 5 + 5": ("multilevel", [5, 5, 5], {}),
        "multilevel, 5 + 5, Student tails": ("multilevel", 5, {"change": heavy}),
        "multilevel, 5 + 5, variances 4 : 1": ("multilevel", 5, {"change": scaled(2, 1)}),
        "multilevel, 5 + 15, variances 2 : 1": (
            "multilevel",
            [5, 15],
            {"change": scaled(2**0.5, 1)},
        ),
        "multilevel, 5 + 15, variances 4 : 1": ("multilevel", [5, 15], {"change": scaled(2, 1)}),
        "3-D, 5 + 5, sparse": ("3d", 5, {"sparse": True}),
        "multilevel 3-D, 8 + 8, sparse": ("multilevel-3d", 8, {"sparse": True}),
    }
    for n, (name, (design, n_subjects, options)) in enumerate(cases.items()):
        methods = _METHODS[: 1 + name.endswith(("l, 5 + 5", "5 + 5, sparse"))]
        for method in methods if not chosen or str(n) in chosen else ():
            _show(name, method, rejections(design, n_subjects, method, 500, n_points=16, **options))


def shuffled(*chosen):
    """The mental arithmetic recordings, with groups drawn and conditions swapped at random."""
    recordings = rd.meeg.open_recordings(FOLDER / "mental_arithmetic")
    averages = rd.hpca.log_power(recordings, average=True).compute()
    segments = rd.hpca.log_power(recordings, n_segments=60).compute()

    def results(power, sizes, method, n_sets):
        random = np.random.default_rng(0)
        # Only the bootstrap uses the components, which take most of the time.
        settings = {} if method == "bootstrap" else {"max_components": 1}
        for _ in range(n_sets):
            drawn = power[random.permutation(12)[: sum(sizes)]]
            drawn = drawn.assign_coords(group=("subject", np.repeat([1, 2], sizes)))
            swapped = drawn.copy(data=[y[random.permutation(2)] for y in drawn.values])
            within = p_values(swapped, method, effects=["condition"], **settings)
            yield within | p_values(drawn, method, effects=["group", "interaction"], **settings)

    cases = [
        (name, power, sizes, method, n_sets)
        for name, power, n_sets in (("averaged", averages, 500), ("60 segments", segments, 250))
        for sizes in ([4, 4], [5, 5], [6, 6], [5, 7])
        for method in _METHODS[: 1 + (sizes == [5, 5])]
    ]
    for n, (name, power, sizes, method, n_sets) in enumerate(cases):
        if not chosen or str(n) in chosen:
            rates = shares(results(power, sizes, method, n_sets))
            _show(f"real, {name}, {sizes[0]} + {sizes[1]}", method, rates)


def coverage():
    """How often the 95% interval of the intraclass correlation holds the true 2/3."""
    for n_subjects in 5, 15:
        held = []
        for seed in range(100):
            power = rd.simulate_hpca("multilevel", n_subjects, n_points=16, seed=seed).power
            with dask.config.set(scheduler="synchronous"):
                ends = rd.hpca.HybridPCA().fit(power).icc(n_resamples=99)
            held += list(((ends.low <= 2 / 3) & (ends.high >= 2 / 3)).values)
        print(f"With {n_subjects} subjects, {np.mean(held):.0%} of {len(held)} intervals hold it.")


if __name__ == "__main__":
    warnings.simplefilter("ignore", rd.BadItemsWarning)
    row("Data", "Method", *_EFFECTS, header=True)
    for part, *arguments in (
        [sys.argv[1:]] if sys.argv[1:] else [["published"], ["small"], ["shuffled"], ["coverage"]]
    ):
        globals()[part](*arguments)
