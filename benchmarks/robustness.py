"""Six classifiers under shifts, on Rondônia and on simulated parcels. Draws docs/shifts.png."""

import riemdask as rd
from benchmarks.common import row
from benchmarks.convergence import DOCS
from riemdask.jobs import shifts
from riemdask.plot.curves import plot_shifts
from tests.real import FOLDER

if __name__ == "__main__":
    splits = {
        "Rondônia": shifts.table_split(FOLDER / "rondonia" / "samples.csv.gz", "label"),
        "Simulated": shifts.simulated_split(4000, 0),
    }
    for name, (train, test) in splits.items():
        found = shifts.shift_accuracies(train, test, rd.NCMSG("l2", 1e-11), 0)
        if name == "Rondônia":
            row("Data", "Shift", "t", *found["classifier"].values, header=True)
            plot_shifts(found, name).savefig(DOCS / "shifts.png", dpi=90)
        for change, place in ("mean", 0), ("mean", 5), ("mean", -1), ("rotation", -1):
            scores = found.sel(change=change)[place]
            row(name, change, f"{scores['size'].item():.2g}", *(f"{x:.2f}" for x in scores.values))
