"""The report as one HTML page that needs no other file and no network."""

import base64
import importlib.metadata
import io
import platform
import re
from collections.abc import Sequence

import jinja2
import numpy as np
from PIL import Image

from observer_nets import __version__
from observer_nets.analysis.findings import (
    Findings,
)
from observer_nets.analysis.system import System
from observer_nets.report.exports import as_csv, as_latex
from observer_nets.report.glossary import glossary
from observer_nets.report.section import Recipe, Section
from observer_nets.report.tables import sections

WIDEST_PICTURE = 800  # pixels
MAX_PICTURED = 8  # systems
MAX_MATRICES = 12
LIBRARIES = ("torch", "numpy", "scipy")


def page(
    systems: Sequence[System],
    findings: Findings,
    plots: Sequence[tuple[object, bytes]],
    recipe: Recipe,
) -> str:
    """The report. Each plot comes with its PNG."""
    names = [
        (x.place or {}).get("system") or (x.swept and x.swept.sweep) or x.name for x in systems
    ]
    versions = (f"{name} {importlib.metadata.version(name)}" for name in LIBRARIES)
    pictured = [system for system in systems if system.pictures]
    return render(
        "page.html", findings, plots=plots, recipe=recipe,
        title=", ".join(dict.fromkeys(map(str, names))),
        answer=re.split(r"(?<=\.) (?=[A-Z])", findings.conclusion)[0],
        regions={x.regions(): x.name for x in systems if x.regions},
        pictured=pictured[:: -(-len(pictured) // MAX_PICTURED) or 1],
        glossary=glossary(systems, sections(findings)),
        versions=f"observer-nets {__version__}, python {platform.python_version()}, "
        f"{', '.join(versions)}{''.join({f'; device: {x.device}' for x in systems if x.device})}",
    )  # fmt: skip


def render(template: str, findings: Findings, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("observer_nets.report", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"png": _data_address, "picture": _picture}
    environment.filters |= {
        "csv": lambda table: _data_address(
            as_csv(table).encode("utf-8-sig", "replace"), "text/csv"
        ),
        "latex": lambda table: _data_address(
            as_latex(table).encode(errors="replace"), "text/x-tex"
        ),
    }
    shown = {"conclusion": findings.conclusion, "sections": _sections(findings)}
    return environment.get_template(template).render(**shown, **values)


def _sections(findings: Findings) -> list[Section]:
    """The confusion matrices of a whole study are left to the JSON."""
    return [x for x in sections(findings) if x.key != "decisions" or len(x.tables) <= MAX_MATRICES]


def _data_address(data: bytes, kind: str = "image/png") -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


def _picture(pixels: np.ndarray) -> str:
    image = Image.fromarray(pixels)
    image.thumbnail((WIDEST_PICTURE, WIDEST_PICTURE))
    image.save(file := io.BytesIO(), "png")
    return _data_address(file.getvalue())
