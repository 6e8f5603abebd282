"""The report as one HTML page that needs no other file and no network."""

import base64
import io
from collections.abc import Sequence

import jinja2
import numpy as np
from PIL import Image

from observer_nets import __version__
from observer_nets.analysis.findings import (
    Findings,
)
from observer_nets.analysis.system import System
from observer_nets.report.tables import sections

WIDEST_PICTURE = 800  # pixels


def page(
    systems: Sequence[System],
    findings: Findings,
    plots: Sequence[tuple[object, bytes]],
    command: str,
) -> str:
    """The report. Each plot comes with its PNG."""
    title = ", ".join(dict.fromkeys(s.swept.sweep if s.swept else s.name for s in systems))
    shown = {"systems": systems, "plots": plots, "command": command, "version": __version__}
    return render("page.html", findings, title=title, **shown)


def render(template: str, findings: Findings, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("observer_nets.report", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"png": _data_address, "picture": _picture}
    shown = {"conclusion": findings.conclusion, "sections": sections(findings)}
    return environment.get_template(template).render(**shown, **values)


def _data_address(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()


def _picture(pixels: np.ndarray) -> str:
    image = Image.fromarray(pixels)
    image.thumbnail((WIDEST_PICTURE, WIDEST_PICTURE))
    image.save(file := io.BytesIO(), "png")
    return _data_address(file.getvalue())
