import re
import runpy
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("name", "last"),
    [
        ("geometry", "fitted"),
        ("heteroscedastic", "bounds"),
        ("meeg", "align"),
        ("connectivity", "ring"),
        ("hpca", "report"),
    ],
)
def test_the_examples_of_a_page_run(tmp_path, name, last):
    page = (Path(__file__).parents[1] / "docs" / f"{name}.md").read_text()
    (tmp_path / "page.py").write_text("\n".join(re.findall(r"```python\n(.*?)```", page, re.S)))
    assert last in runpy.run_path(tmp_path / "page.py")
