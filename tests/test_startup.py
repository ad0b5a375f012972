"""Help needs no heavy library, and a second run compiles nothing."""

import os
import subprocess
import sys

import pytest
import typer

from riemdask.cli.main import app
from tests import tour

# Every process, a worker too, leaves a file that names what Numba compiled in it, for any library.
WITNESS = """
import os, pathlib
from numba.core import event

log = pathlib.Path(__file__).with_name(f"{os.getpid()}.log").open("w", buffering=1)

class Witness(event.Listener):
    def on_start(self, event):
        print(event.data["module"], event.data["qualname"], file=log)

    def on_end(self, event):
        pass

event.register("numba:run_pass", Witness())
"""
IMPORTED = """
import contextlib, io, sys
before = set(sys.modules)
{}
print(*{{name.partition(".")[0] for name in set(sys.modules) - before}} - sys.stdlib_module_names)
"""
HELP = """
from riemdask.cli.main import app
for words in {}:
    with contextlib.redirect_stdout(io.StringIO()) as text:
        app([*words, "--help"], standalone_mode=False)
    assert "Usage" in text.getvalue()
"""


def commands(group, words=()):
    """The words that lead to each command and each group of them, and whether it is a command."""
    members = getattr(group, "commands", {})
    yield words, not members
    for name, member in members.items():
        yield from commands(member, (*words, name))


COMMANDS = dict(commands(typer.main.get_command(app)))


def libraries(code):
    printed = subprocess.check_output([sys.executable, "-c", IMPORTED.format(code)], text=True)
    return {name for name in printed.split() if not name.startswith("_")}


def test_the_package_and_its_fields_import_no_library():
    code = "import riemdask as rd; rd.meeg, rd.connectivity, rd.hpca"
    assert libraries(code) == {"riemdask", "lazy_loader"}


def test_no_help_imports_a_heavy_library():
    """Every library of arrays, tables, rasters or figures imports NumPy."""
    imported = libraries(HELP.format(list(COMMANDS)))
    assert "typer" in imported and not imported & {"numpy", "dask", "fsspec", "pyproj", "llvmlite"}


def test_the_tour_has_every_command():
    visited = [f"{line} " for line in (*tour.CORE, *tour.OF_RECORDINGS)]
    for name in (" ".join(words) for words, is_command in COMMANDS.items() if is_command):
        assert any(line.startswith(f"{name} ") for line in visited), name


@pytest.fixture
def witnessed(tmp_path):
    (folder := tmp_path / "witness").mkdir()
    (folder / "sitecustomize.py").write_text(WITNESS)
    path = os.pathsep.join([str(folder), *filter(None, [os.environ.get("PYTHONPATH")])])

    def run(work):
        """What each process compiled."""
        for log in folder.glob("*.log"):
            log.unlink()
        work(os.environ | {"PYTHONPATH": path})
        return [set(log.read_text().splitlines()) for log in folder.glob("*.log")]

    return run


def test_the_witness_sees_a_compilation(witnessed):
    command = [sys.executable, "-c", "import numba; numba.njit(lambda: 0)()"]
    assert witnessed(lambda env: subprocess.check_call(command, env=env)) == [{"__main__ <lambda>"}]


def test_a_second_run_of_any_command_compiles_nothing(witnessed, tmp_path_factory):
    def run(environment):
        folder = tour.write_inputs(tmp_path_factory.mktemp("tour"))
        lines = [*tour.CORE, *tour.OF_RECORDINGS]
        assert tour.endings(sys.executable, lines, folder, environment) == dict.fromkeys(lines, 0)

    # Where earlier runs have filled the cache, this one is a second run already.
    if any(compiled := witnessed(run)):
        compiled = witnessed(run)
    assert len(compiled) >= 4, "the workers went unseen"
    assert not any(compiled)
