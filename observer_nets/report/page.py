"""The report as one HTML page that needs no other file and no network."""

import base64
import io
from collections.abc import Sequence

import jinja2
import numpy as np
from PIL import Image

from observer_nets import __version__
from observer_nets.analysis.conclusion import Plain
from observer_nets.analysis.system import System
from observer_nets.report.plots import Plot
from observer_nets.report.tables import sections

WIDEST_PICTURE = 800  # pixels


def page(
    systems: Sequence[System], summary: Plain, plots: Sequence[tuple[Plot, bytes]], command: str
) -> str:
    """Each plot comes with its PNG."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("observer_nets.report", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"png": _data_address, "picture": _picture}
    return environment.get_template("page.html").render(
        title=", ".join(dict.fromkeys(s.swept.sweep if s.swept else s.name for s in systems)),
        conclusion=summary["conclusion"],
        sections=sections(summary),
        systems=systems,
        plots=plots,
        command=command,
        version=__version__,
    )


def _data_address(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()


def _picture(pixels: np.ndarray) -> str:
    """From grey levels between 0 and 1, or RGB bytes."""
    image = Image.fromarray(pixels if pixels.ndim == 3 else (255 * pixels).round().astype(np.uint8))
    image.thumbnail((WIDEST_PICTURE, WIDEST_PICTURE))
    image.save(file := io.BytesIO(), "png")
    return _data_address(file.getvalue())
