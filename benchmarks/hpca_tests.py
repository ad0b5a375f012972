"""How often the tests of hybrid PCA reject at level 0.05. Name a part to run it alone."""

import sys
import warnings
from collections import defaultdict

import dask
import numpy as np

import riemdask as rd
from benchmarks.common import row
from tests.real import FOLDER

_EFFECTS = "group", "condition", "interaction"
_DEFAULT, _BOTH = ("auto",), ("auto", "bootstrap")


def p_values(power, methods, effects=None, regions=None, **settings):
    """By method and effect, the raw p-values of all regions and groups."""
    # Only the bootstrap uses the components, which take most of the time.
    most = None if "bootstrap" in methods else 1
    model = rd.hpca.HybridPCA(max_components=most, **settings).fit(power)
    effects = effects or _EFFECTS[: 3 if "condition" in power.dims else 1]
    with dask.config.set(scheduler="synchronous"):
        return {
            (method, effect): model.test(effect, method=method, regions=regions, n_resamples=199).p
            for method in methods
            for effect in effects
        }


def shares(results):
    """Of the p-values that were given, the share at or below 0.05."""
    found = defaultdict(list)
    for result in results:
        for key, p in result.items():
            found[key] += list(p.values[np.isfinite(p.values)] <= 0.05)
    return {key: np.mean(rejected) for key, rejected in found.items() if rejected}


def rejections(design, n_subjects, methods, n_sets, change=None, regions=None, **options):
    """On simulated data with no effect, but for what `change` does to the subjects' deviations."""

    def results():
        for seed in range(n_sets):
            truth = rd.simulate_hpca(design, n_subjects, effect=0, seed=seed, **options)
            power = truth.power
            if change:
                random = np.random.default_rng([1, seed])
                power = change(power - truth["mean"], random) + truth["mean"]
            yield p_values(power, methods, regions=regions, n_basis=10)

    return shares(results())


def _show(name, rates):
    for method in dict.fromkeys(method for method, _ in rates):
        row(
            name,
            method,
            *(f"{rates[method, e]:.3f}" if (method, e) in rates else "" for e in _EFFECTS),
        )


def _shifted(by):
    return lambda deviations, _: deviations + by * (2 * deviations.group - 3)


def _wider(deviations, _):
    return deviations * (1 + (deviations.group == 1))


def _heavy(deviations, random):
    return deviations / np.sqrt(random.chisquare(3, (len(deviations), 1, 1, 1)) / 3)


def _patchy(deviations, random):
    lost = random.random((len(deviations), 1, 1, deviations.sizes["segment"])) < 0.5
    return deviations.where(~lost | (deviations.group.values != 1)[:, None, None, None])


def published():
    """The designs of the papers, at 15 subjects a group."""
    options = {"regions": [1, 5], "n_points": 20}
    _show("3-D, regions 1 and 5", rejections("3d", 15, _BOTH, 400, **options))
    for by in 0.2, 0.1:
        _show(f"the same, shifts ±{by}", rejections("3d", 15, _BOTH, 50, _shifted(by), **options))
    rates = rejections("multilevel", 15, _BOTH, 300, regions=[3], n_points=25)
    _show("multilevel, region 3", rates)


def small():
    """Small groups, also where the model or the equality of the groups' spread fails."""
    cases = {
        "multilevel, 5 + 5": ("multilevel", 5, _BOTH, {}),
        "multilevel, 4 + 4": ("multilevel", 4, _DEFAULT, {}),
        "multilevel, 5 + 5 + 5, three conditions": (
            "multilevel",
            [5] * 3,
            _DEFAULT,
            {"n_conditions": 3},
        ),
        "multilevel, 5 + 5, Student's t₃": ("multilevel", 5, _DEFAULT, {"change": _heavy}),
        "multilevel, 5 + 15, variances 4 : 1": (
            "multilevel",
            [5, 15],
            _DEFAULT,
            {"change": _wider},
        ),
        "3-D, 5 + 5, sparse": ("3d", 5, _BOTH, {"sparse": True}),
        "3-D, 5 + 15, the 5 lack half": ("3d", [5, 15], _DEFAULT, {"change": _patchy}),
        "multilevel 3-D, 8 + 8, sparse": ("multilevel-3d", 8, _DEFAULT, {"sparse": True}),
    }
    for name, (design, n_subjects, methods, options) in cases.items():
        _show(name, rejections(design, n_subjects, methods, 400, n_points=16, **options))


def shuffled():
    """The mental arithmetic recordings, with groups drawn and conditions swapped at random."""
    recordings = rd.meeg.open_recordings(FOLDER / "mental_arithmetic")
    averages = rd.hpca.log_power(recordings, average=True).compute()
    segments = rd.hpca.log_power(recordings, n_segments=60).compute()

    def results(power, sizes, methods):
        random = np.random.default_rng(0)
        for _ in range(300):
            drawn = power[random.permutation(12)[: sum(sizes)]]
            drawn = drawn.assign_coords(group=("subject", np.repeat([1, 2], sizes)))
            swapped = drawn.copy(data=[y[random.permutation(2)] for y in drawn.values])
            within = p_values(swapped, methods, ["condition"])
            yield within | p_values(drawn, methods, ["group", "interaction"])

    for name, power, sizes, methods in (
        ("averaged", averages, [5, 5], _BOTH),
        ("averaged", averages, [5, 7], _DEFAULT),
        ("60 segments", segments, [5, 5], _DEFAULT),
        ("60 segments", segments, [5, 7], _DEFAULT),
    ):
        _show(f"real, {name}, {sizes[0]} + {sizes[1]}", shares(results(power, sizes, methods)))


def coverage():
    """How often the 95% interval of the intraclass correlation holds the true 2/3."""
    for n_subjects in 5, 15:
        held = []
        for seed in range(100):
            power = rd.simulate_hpca("multilevel", n_subjects, n_points=16, seed=seed).power
            with dask.config.set(scheduler="synchronous"):
                ends = rd.hpca.HybridPCA().fit(power).icc(n_resamples=49)
            held += list(((ends.low <= 2 / 3) & (ends.high >= 2 / 3)).values)
        print(f"With {n_subjects} subjects, {np.mean(held):.0%} of {len(held)} intervals hold it.")


if __name__ == "__main__":
    warnings.simplefilter("ignore", rd.BadItemsWarning)
    row("Data", "Method", *_EFFECTS, header=True)
    for part in sys.argv[1:] or ["published", "small", "shuffled", "coverage"]:
        globals()[part]()
