import os
import subprocess
import sys

SCRIPT = """
import numpy as np
from riemdask.kernels import triangular
for size, dtype in (2, "f8"), (5, "f4"), (3, "i2"):
    stack = 4 * np.eye(size, dtype=dtype)[None]
    assert triangular.cholesky(stack)[0, 0, 0] == 2
"""


def start(cache):
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(cache), "NUMBA_DEBUG_CACHE": "1"}
    return subprocess.Popen(
        [sys.executable, "-c", SCRIPT],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def test_workers_that_start_together_compile_once_for_all_sizes_and_dtypes(tmp_path):
    workers = [start(tmp_path) for _ in range(3)]
    logs = "".join(worker.communicate()[0] for worker in workers)
    assert [worker.returncode for worker in workers] == [0, 0, 0]
    assert (logs.count("data saved"), logs.count("data loaded")) == (1, 2)


def test_kernels_run_where_nothing_can_be_written(tmp_path):
    (tmp_path / "file").touch()
    worker = start(tmp_path / "file" / "cache")
    log = worker.communicate()[0]
    assert "saved" not in log and "Set NUMBA_CACHE_DIR" in log
    assert worker.returncode == 0
