"""Simulators, reports and figures."""

from functools import partial

import dask
import numpy as np
from matplotlib.figure import Figure
from pyriemann.classification import MDM
from pyriemann.estimation import Covariances
from sklearn.pipeline import make_pipeline

import riemdask as rd
from benchmarks.product.harness import Ways, feature
from benchmarks.product.recordings import CHANNELS

# Each gives its main array for about n items.
SIMULATORS = {
    "crops": ("pixels", 500_000, lambda n: rd.simulate_crops((100, n // 100)).cube),
    "radar": ("pixels", 500_000, lambda n: rd.simulate_radar((100, n // 100)).cube),
    "parcels": ("parcels", 50_000, rd.simulate_parcels),
    "cohort": ("subjects", 2000, rd.simulate_cohort),
    "sites": ("items a site", 20_000, lambda n: rd.simulate_sites(n_items=n)),
    "shift": ("items", 10_000, lambda n: rd.simulate_shift("rotation", 1.0, n)[1]),
    "connectomes": ("subjects", 2000, lambda n: rd.simulate_connectomes(n).series),
    "hpca": ("subjects a group", 1000, lambda n: rd.simulate_hpca("3d", n).power),
    "eeg_power": ("subjects a group", 1000, rd.simulate_eeg_power),
}


def simulation(simulate, count):
    like = simulate(count)
    peer = partial(np.random.default_rng(0).standard_normal, like.size)
    if dask.is_dask_collection(like):
        return Ways(peer, dask=lambda: simulate(count).compute())
    return Ways(
        peer, **{"numpy" if isinstance(like, np.ndarray) else "xarray": partial(simulate, count)}
    )


for name, (unit, large, simulate) in SIMULATORS.items():
    feature(f"`simulate_{name}`", unit, "as many random numbers", (large // 100, large))(
        partial(simulation, simulate)
    )


def empty_figure():
    figure = Figure(dpi=150)
    figure.subplots()
    figure.savefig("peer.png")


def page(result):
    return Ways(empty_figure, xarray=partial(rd.write_report, result, "page.html", overwrite=True))


@feature("`write_report`, M/EEG", "subjects", "one empty figure", (60, 6000))
def meeg_report(count):
    cohort = rd.simulate_cohort(count, 5, n_bands=1)
    return page(rd.meeg.evaluate(rd.meeg.regressor(domain="site"), cohort, "age", "site"))


@feature("`write_report`, connectivity", "subjects", "one empty figure", (30, 300))
def connectivity_report(count):
    cohort, model = rd.simulate_connectomes(count), rd.connectivity.StructureToFunction()
    return page(rd.connectivity.evaluate(model, cohort.structure, cohort.series))


@feature("`write_report`, hybrid PCA", "subjects a group", "one empty figure", (10, 300))
def hpca_report(count):
    model = rd.hpca.HybridPCA().fit(power := rd.simulate_eeg_power(count).compute())
    return page(rd.HybridReport(model, [model.test()], power=power))


@feature("`plot_patterns`", "components", "one empty figure", (1, 10))
def patterns(count):
    cohort = rd.simulate_cohort(100, len(CHANNELS), n_bands=1)
    cohort = cohort.assign_coords(channel=CHANNELS, channel2=CHANNELS)
    model = rd.meeg.regressor("spoc").fit(cohort, cohort.age)
    return Ways(empty_figure, xarray=lambda: rd.plot_patterns(model, None, count).savefig("a.png"))


@feature("`riemdask breizhcrops`", "parcels", "one pyRiemann classifier", (500, 5000), "pyriemann")
def shifts(count):
    """The command fits six classifiers, and tests each under every shift."""

    def peer():
        parcels = rd.simulate_parcels(count).compute()
        model = make_pipeline(Covariances("scm"), MDM())
        return model.fit(parcels.values, parcels.label.values).predict(parcels.values)

    return Ways(peer, command=["breizhcrops", "--simulate", count, "-o", "shifts.png"])
