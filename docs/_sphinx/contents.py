"""Make the table of contents from the links of the index, which so stays plain Markdown."""

import re

from sphinx.application import Sphinx


def add_toctrees(app: Sphinx, name: str, source: list[str]) -> None:
    """Each section becomes a caption over the pages that start its table rows."""
    if name != app.config.root_doc:
        return
    for section in source[0].split("\n## ")[1:]:
        caption = section.partition("\n")[0]
        if links := re.findall(r"^\| \[(.+?)\]\((.+?)\)", section, re.M):
            entries = "".join(f"{title} <{page}>\n" for title, page in links)
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}```\n"


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_toctrees)
