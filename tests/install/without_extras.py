"""Run in an environment with no extras: every module, simulator, plot and report."""

import importlib
import importlib.util
import pkgutil
from pathlib import Path

import riemdask as rd

assert not any(map(importlib.util.find_spec, ["mne", "h5py", "s3fs", "dask_jobqueue", "pytest"]))
assert "site-packages" in rd.__file__
for module in pkgutil.walk_packages(rd.__path__, "riemdask."):
    importlib.import_module(module.name)
for package in rd, rd.meeg, rd.connectivity, rd.hpca:
    for name in package.__all__:
        getattr(package, name)

arguments = {"simulate_shift": ("scale", 2), "simulate_parcels": (100,)}
for name in rd.__all__:
    if name.startswith("simulate_"):
        getattr(rd, name)(*arguments.get(name, ()))

power = rd.simulate_hpca(n_subjects=6, n_points=8).power
power = power.assign_coords(electrodes=("region", "F3 Fz F4 C3 Cz C4 P3 Pz P4".split()))  # noqa: SIM905
model = rd.hpca.HybridPCA().fit(power)
rd.write_report(rd.HybridReport(model, [model.test(n_resamples=99)], power=power), "power.html")
assert "<img" in Path("power.html").read_text()

for plot in rd.plot_hpca_mean, rd.plot_hpca_shifts, rd.plot_hpca_components:
    plot(model).savefig("figure.png")

Path("rest.edf").touch()
for needs_mne in lambda: rd.plot_hpca_scalp(model), lambda: rd.meeg.open_recordings("rest.edf"):
    try:
        needs_mne()
    except rd.InputError as error:
        assert "-m pip install mne" in str(error), error
    else:
        raise AssertionError("it needs MNE")
