"""Simulated cohorts, aligned by site and regressed on age, on a local cluster.

The last row has two threads in one process; the others have two worker processes.
"""

from distributed import Client
from sklearn.metrics import r2_score

import riemdask as rd
from benchmarks.brittany import measured
from benchmarks.common import row


def regress(n_subjects, n_channels, rank=None):
    cohort = rd.simulate_cohort(n_subjects, n_channels, rank, n_sites=4)
    source, target = cohort[cohort.site != "site0"], cohort[cohort.site == "site0"]
    with measured(f"{n_subjects} subjects, {n_channels} channels, 7 bands"):
        model = rd.meeg.regressor(domain="site").fit(source, source.age)
        predictions = model.predict(target).compute()
    return f"rank {model[0].rank_}, R² {r2_score(target.age, predictions):.2f} on a new site"


if __name__ == "__main__":
    row("Work", "Seconds", "Client, MB", "Worker, MB", header=True)
    with rd.cluster(workers=2):
        results = [regress(*size) for size in ((40, 19), (646, 19), (6460, 19))]
    with rd.cluster(workers=2):
        results.append(regress(646, 306, 65))
    threads = {"processes": False, "protocol": "tcp", "n_workers": 1, "threads_per_worker": 2}
    quiet = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with Client(host="127.0.0.1", **threads, **quiet):
        results.append(regress(646, 306, 65))
    print(*results, sep="\n")
