"""Empty environments of the newest Python, outside the checkout."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
PYTHON = "python3.15"
# Nothing of the checkout or of an outer `make` may reach the environments.
_OUTER = ("PYTHONPATH", "MAKEFLAGS", "VENV", "PYTHON")
VARIABLES = {name: value for name, value in os.environ.items() if name not in _OUTER}


def run(*command, cwd, **variables):
    """What a command prints."""
    options = {"env": VARIABLES | variables, "cwd": cwd, "capture_output": True, "text": True}
    done = subprocess.run(list(map(str, command)), **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def installed(requirement, folder):
    """The `bin` of a new environment with no extras."""
    run(PYTHON, "-m", "venv", "environment", cwd=folder)
    programs = folder / "environment" / "bin"
    run(programs / "python", "-m", "pip", "install", "--no-compile", requirement, cwd=folder)
    return programs


def assert_demo(printed, folder):
    assert float(printed.partition("Held-out accuracy: ")[2].split()[0]) > 0.9
    assert (folder / "demo" / "crops.png").read_bytes().startswith(b"\x89PNG")
