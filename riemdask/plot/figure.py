"""Figures that need no pyplot."""

import io

from matplotlib.figure import Figure


class Picture(Figure):
    """A figure that a notebook shows. It shows a plain one only after pyplot has drawn."""

    def _repr_png_(self) -> bytes:
        self.savefig(png := io.BytesIO(), format="png", bbox_inches="tight")
        return png.getvalue()
