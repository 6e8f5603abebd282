"""Findings on the terminal. Every cell is plain text, never markup."""

from typing import TextIO

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from observer_nets.analysis.findings import (
    Findings,
)
from observer_nets.report.tables import sections

WIDEST_TABLE = 400  # a figure is never cut or folded to fit


def show(findings: Findings, with_confusion: bool = False, file: TextIO | None = None) -> None:
    console = Console(width=WIDEST_TABLE, file=file, force_jupyter=False)
    for section in sections(findings):
        asked = with_confusion and section.key == "decisions"
        tables = [table for table in section.tables if asked or not table.folded]
        if not (tables or (section.remarks and section.key != "differences")):
            continue
        console.print(Text(section.title, "bold"))
        for caption, header, rows, _ in tables:
            table = Table(*(Column(Text(title)) for title in header), box=box.SIMPLE_HEAD)
            for row in rows:
                table.add_row(*map(Text, row))
            console.print(*([Text(f"  {caption}")] if caption else []), table)
        for remark in section.remarks:
            console.print(Text(remark), soft_wrap=True)
        if section.remarks:
            console.print()
    console.print(Text(findings.conclusion, "bold"), soft_wrap=True)
