"""Execute notebooks in place, all of them by default, and stop at the first error.

Unlike `jupyter execute`, this stores no times and no progress bars, and keeps the figures small.
"""

import base64
import io
import os
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from PIL import Image
from traitlets.config import Config

ENCRYPTED = Config({"KernelManager": {"transport_encryption": "auto"}})


def with_palette(png: str) -> str:
    """The picture in 256 colours, which takes a third of the bytes."""
    picture = Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB")
    small = picture.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=1)
    small.save(content := io.BytesIO(), "png", optimize=True)
    return base64.b64encode(content.getvalue()).decode()


def execute(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    client = NotebookClient(
        notebook,
        config=ENCRYPTED,
        record_timing=False,
        store_widget_state=False,
        coalesce_streams=True,
    )
    client.execute(cwd=path.parent, env=os.environ | {"DASK_RIEMDASK__PROGRESS": "False"})
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            if "image/png" in output.get("data", {}):
                output.data["image/png"] = with_palette(output.data["image/png"])
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:] or sorted(Path(__file__).parent.glob("*.ipynb"))):
        print(path.name, flush=True)
        execute(path)
