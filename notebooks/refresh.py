"""Run notebooks and save their outputs in place: `python notebooks/refresh.py [NOTEBOOK ...]`, by default all."""

import base64
import io
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from PIL import Image


def refresh(path: Path) -> None:
    """A notebook that raises is left as it was. A widget is saved as its picture, which needs no kernel."""
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, store_widget_state=False, record_timing=False, coalesce_streams=True).execute()
    notebook.metadata.pop("widgets", None)
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            data = output.get("data", {})
            data.pop("application/vnd.jupyter.widget-view+json", None)
            if "image/png" in data:
                data["image/png"] = with_a_palette(data["image/png"])
    nbformat.write(notebook, path)


def with_a_palette(png: str) -> str:
    """The picture in 256 colours, at about a third of the size."""
    smaller, picture = io.BytesIO(), Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB")
    picture.quantize(method=Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(smaller, "png", optimize=True)
    return base64.b64encode(smaller.getvalue()).decode()


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:] or sorted(Path(__file__).parent.glob("*.ipynb"))):
        print(path.name, flush=True)
        refresh(path)
