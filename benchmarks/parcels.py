"""As many simulated parcels as BreizhCrops has: NC-MSG and nearest centroid, on two threads."""

import resource
import time

import dask
from sklearn.pipeline import make_pipeline

import riemdask as rd
from benchmarks.common import row


def main():
    parcels, model = rd.simulate_parcels(608_000), make_pipeline(rd.NCMSG(), rd.NearestCentroid())
    model.fit(parcels[:1000], parcels.label[:1000]).predict(parcels[:1000]).compute()
    row("Step", "Seconds", "Peak so far, MB", header=True)
    for name, step in {
        "Simulating alone": lambda: parcels.sum().compute(),
        "Simulating, estimating and fitting": lambda: model.fit(parcels, parcels.label),
        "Simulating, estimating and predicting": lambda: model.predict(parcels).compute(),
    }.items():
        start = time.perf_counter()
        step()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        row(name, f"{time.perf_counter() - start:.1f}", peak)


if __name__ == "__main__":
    with dask.config.set(num_workers=2):
        main()
