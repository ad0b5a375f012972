"""Sphinx's settings. The source folder is the repository, so that links also work on a git host."""

import sys
from pathlib import Path

import riemdask

PARTS = Path(__file__).parent / "_sphinx"
sys.path.append(str(PARTS))

project = "riemdask"
release = riemdask.__version__

extensions = [
    "myst_nb",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "api_pages",
    "command_pages",
    "contents",
]
root_doc = "docs/index"
include_patterns = ["docs/**", "deployments/**", "notebooks/*.ipynb", "CHANGELOG.md"]
exclude_patterns = [".*", "build", "docs/_sphinx", "**/.ipynb_checkpoints"]
templates_path = [str(PARTS / "templates")]

myst_enable_extensions = ["deflist"]
myst_heading_anchors = 3
nb_execution_mode = "off"  # Notebooks are committed with their outputs.

highlight_language = "text"  # The blocks of docstrings are formulas.
default_role = "py:obj"
autodoc_typehints = "none"
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
napoleon_attr_annotations = False
# Several names may share a description, and "Returns" is prose rather than a list of types.
napoleon_custom_sections = [
    ("Parameters", "params_style"),
    ("Attributes", "params_style"),
    "Returns",
]
toc_object_entries_show_parents = "hide"

html_theme = "pydata_sphinx_theme"
html_title = f"riemdask {release}"
html_static_path = ["_sphinx/static"]
html_extra_path = ["_sphinx/root"]
html_css_files = ["manual.css"]
html_show_copyright = html_show_sourcelink = html_copy_source = False
html_sidebars = {"**": ["all-pages"]}
html_theme_options = {"navbar_center": [], "show_toc_level": 2}
