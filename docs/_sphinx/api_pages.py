"""Fit the docstrings to the API reference, and link the manual's names to it."""

import inspect
import pkgutil
import re
from typing import Any

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.util.nodes import make_refnode

import riemdask as rd

MODULES = ("riemdask", "riemdask.meeg", "riemdask.connectivity", "riemdask.hpca")
_MARKUP = r"\||(?<= )\*(?![\w*])|(?<=[^\s\\])_\b"
# x_i, ζ_di,klm or ‖x‖_F; and M^−½ or X^(1/s).
_INDEX = re.compile(
    r"(?:(?<=[Α-ω∑‖])|(?<=(?<![A-Za-z0-9_])[A-Za-z]))_(?P<sub>[A-Za-z0-9τ]{1,3}(?:,[a-z]+)?)(?![a-z_])"
    r"|\^(?P<sup>−?½|\((?:[^()]|\([^()]*\))*\))"
)
# What steps call on each other. Users call fit, transform and predict.
INTERNAL = {
    "apply", "by_recording", "check", "check_settings", "check_targets", "classify",
    "connections_of", "dtype", "estimate", "fit_study", "fit_targets", "for_map", "for_pixels",
    "frame", "guard", "item_dims", "joins_bands", "knows_unfamiliar", "log_odds", "map",
    "new_lasso", "of", "picked", "predict_weights", "probabilities", "prune", "random_state",
    "rows", "settings", "space", "study", "support_of", "targets",
}  # fmt: skip


def is_hidden(app: Sphinx, what: str, name: str, member: Any, skip: bool, _: Any) -> bool | None:
    """Hide scikit-learn's plumbing, and show the methods of all spaces once, under `Space`."""
    page = app.env.current_document.docname.rpartition("/")[2]
    if skip or not page.startswith("riemdask."):
        return None
    owner = pkgutil.resolve_name(page)
    if issubclass(owner, rd.Space):
        return owner is not rd.Space or not inspect.getdoc(member)
    is_ours = any(
        base.__module__.startswith("riemdask.")
        and (name in vars(base) or name in getattr(base, "__dataclass_fields__", ()))
        for base in owner.__mro__
    )
    # Fitted attributes are described in the docstring of their class.
    return not is_ours or name in INTERNAL or name.endswith(("_request", "_"))


def keep_formulas(app: Sphinx, what: str, name: str, obj: Any, _: Any, lines: list[str]) -> None:
    """In running text, |x| is an absolute value, and coef_ is no link. Blocks stay as they are."""
    if what == "method" and any("array-like" in line for line in lines):
        lines.clear()  # Inherited from scikit-learn, whose shapes are not ours.
    if what in ("attribute", "property") and lines:
        lines[0] = f": {lines[0]}"  # Napoleon takes all before the first colon for a type.
    block_indent = None
    for n, line in enumerate(lines):
        indent = len(line) - len(line.lstrip())
        if block_indent is not None and (indent > block_indent or not line):
            continue
        block_indent = indent if line.endswith("::") else None
        parts = re.split(r"(`+[^`]*`+)", line)
        parts[::2] = (re.sub(_MARKUP, r"\\\g<0>", text) for text in parts[::2])
        lines[n] = "".join(parts)


def set_indices(app: Sphinx, tree: nodes.document) -> None:
    """Lower and raise the indices of the formulas in a docstring's running text."""
    for content in tree.findall(addnodes.desc_content):
        for text in list(content.findall(nodes.Text)):
            if type(text.parent) is not nodes.paragraph:
                continue
            parts: list[nodes.Node] = []
            rest = 0
            for found in _INDEX.finditer(plain := text.astext()):
                kind = nodes.subscript if found["sub"] else nodes.superscript
                index = re.sub(r"^\((.*)\)$", r"\1", found["sub"] or found["sup"])
                parts += [nodes.Text(plain[rest : found.start()]), kind(text=index)]
                rest = found.end()
            if parts:
                text.parent.replace(text, [*parts, nodes.Text(plain[rest:])])


def link_names(app: Sphinx, tree: nodes.document, page: str) -> None:
    """Link code such as `rd.mean(x)` or `Align` to its page."""
    objects = app.env.domains.python_domain.objects
    for code in list(tree.findall(nodes.literal)):
        found = re.fullmatch(r"(rd\.)?([\w.]+)(\(.*\))?", code.astext())
        if not found or isinstance(code.parent, nodes.reference | nodes.title):
            continue
        prefix, name, _ = found.groups()
        if not (prefix or re.search(r"[A-Z_]", name)):
            continue  # A plain word is more often an argument than a function.
        for module in MODULES:
            if (entry := objects.get(f"{module}.{name}")) and entry.docname != page:
                link = make_refnode(
                    app.builder, page, entry.docname, entry.node_id, code.deepcopy()
                )
                code.replace_self(link)
                break


def setup(app: Sphinx) -> None:
    app.connect("autodoc-skip-member", is_hidden)
    app.connect("autodoc-process-docstring", keep_formulas, priority=400)  # Before napoleon.
    app.connect("doctree-read", set_indices)
    app.connect("doctree-resolved", link_names)
