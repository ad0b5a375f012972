"""pyproject.toml declares what the package imports, and no more."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
# Several distributions share these top-level names.
SHARED = {"odc.geo": "odc-geo", "odc.stac": "odc-stac", "pystac": "pystac"}


def names(requirements):
    return {re.match(r"[\w-]+", requirement)[0] for requirement in requirements}


def imported_modules():
    for path in (ROOT / "riemdask").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module


def test_the_dependencies_are_the_imported_libraries():
    owners, found = packages_distributions(), set()
    for module in set(imported_modules()):
        top, *rest = module.split(".")
        if top not in {*sys.stdlib_module_names, "riemdask"}:
            owner = SHARED.get(top) or SHARED.get(".".join([top, *rest[:1]])) or owners[top][0]
            found.add(owner.lower().replace("_", "-"))
    # xarray imports it, as the engine that riemdask asks for.
    assert found | {"netcdf4"} == names(PROJECT["dependencies"])
