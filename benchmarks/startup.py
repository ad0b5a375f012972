"""The time to import, to print help and to compile, in fresh processes, beside `import xarray`."""

import os
import subprocess
import sys
import tempfile
from functools import partial

import typer

from benchmarks.common import race, row
from riemdask.cli.main import app

MAIN = "from riemdask.cli.main import main; main()"


def python(code, *arguments, **options):
    command = [sys.executable, "-c", code, *arguments]
    return partial(subprocess.check_call, command, stdout=subprocess.DEVNULL, **options)


def subcommands(group, words=()):
    for name, member in getattr(group, "commands", {}).items():
        yield (*words, name)
        yield from subcommands(member, (*words, name))


def starts():
    named = {
        "`import xarray`": python("import xarray"),
        "Python alone": python(""),
        "`import riemdask`": python("import riemdask"),
        "`riemdask --help`": python(MAIN, "--help"),
    }
    helps = {
        " ".join(words): python(MAIN, *words, "--help")
        for words in subcommands(typer.main.get_command(app))
    }
    seconds = race(*named.values(), *helps.values(), repeats=5)[0]
    slowest, name = max(zip(seconds[len(named) :], helps, strict=True))
    title = f"`riemdask {name} --help`, the slowest of {len(helps)}"
    row("Start", "Seconds", "Share of `import xarray`", header=True)
    for label, taken in [*zip(named, seconds, strict=False), (title, slowest)]:
        row(label, f"{taken:.2f}", f"{taken / seconds[0]:.2f}")


def compilation():
    with tempfile.TemporaryDirectory() as folder:
        demo = python(MAIN, "demo", folder, env=os.environ | {"NUMBA_CACHE_DIR": folder})
        (first,), (later,) = race(demo, repeats=1)[0], race(demo, repeats=2)[0]
    row("`riemdask demo`", "Seconds", header=True)
    row("First run", f"{first:.1f}")
    row("Later runs", f"{later:.1f}")
    row("Compilation, as their difference", f"{first - later:.1f}")


if __name__ == "__main__":
    starts()
    print()
    compilation()
