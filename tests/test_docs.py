import re
import runpy
from pathlib import Path


def test_the_examples_of_the_geometry_page_run(tmp_path):
    page = (Path(__file__).parents[1] / "docs" / "geometry.md").read_text()
    (tmp_path / "page.py").write_text("\n".join(re.findall(r"```python\n(.*?)```", page, re.S)))
    assert runpy.run_path(tmp_path / "page.py")["by_subject"].shape == (3, 8, 8)
