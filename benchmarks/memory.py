"""Peak memory of each process of `riemdask ingest` and `riemdask map`, on simulated cubes."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

import riemdask as rd
from benchmarks.common import row


def measure(*arguments):
    """The largest resident size in MB that any one process reached."""
    command = [Path(sys.executable).with_name("riemdask"), *map(str, arguments), "--overwrite"]
    peak = 0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error, OSError, IndexError):
            for member in process, *process.children(recursive=True):
                status = Path(f"/proc/{member.pid}/status").read_text()
                peak = max(peak, int(status.split("VmHWM:")[1].split()[0]))
        time.sleep(0.2)
    assert process.returncode == 0
    return f"{peak * 1024 / 1e6:.0f}"


def main():
    row("Pixels", "Command", "Peak per process, MB", header=True)
    with tempfile.TemporaryDirectory() as folder:
        cube, model, output = (Path(folder, name) for name in ("c.zarr", "model", "map.tif"))
        for side in 1024, 3240:
            region = rd.simulate_crops((side, side), n_dates=45, n_bands=13)
            rd.write_cube(region.cube, cube, overwrite=True)
            if not model.exists():
                samples = rd.extract_samples(rd.open_cube(cube), region.truth, max_per_class=500)
                rd.save_model(rd.default_classifier().fit(samples, samples.label), model)
            mapping = "map", cube, "--model", model, "-o", output
            row(f"{side**2:,}", "map, two workers", measure(*mapping, "--workers", 2))
            row(
                f"{side**2:,}",
                "ingest, two threads",
                measure("ingest", cube, "-o", Path(folder, "d.zarr")),
            )


if __name__ == "__main__":
    main()
