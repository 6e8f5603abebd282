"""A table as CSV and as LaTeX, in which a user's names stay text."""

import csv
import io
import re

from observer_nets.report.section import Table

NUMBER = r"[-+]?(?:\d[\d,]*\.?\d*(?:e[-+]?\d+)?|∞)"
INTERVAL = re.compile(rf"({NUMBER}|–)(%?) \[({NUMBER})%?, ({NUMBER})%?\]")
FORMULA = ("=", "+", "-", "@", "\t", "\r")  # with which a spreadsheet would begin one
LATEX = {c: f"\\{c}" for c in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    "[": "{[}",
    "*": "{*}",
    "\n": " ",
    "′": "$'$",
    "∞": r"$\infty$",
    "±": r"$\pm$",
    "×": r"$\times$",
    "−": "$-$",
    "²": "$^2$",
    "χ": r"$\chi$",
    "–": "--",
}


def as_csv(table: Table) -> str:
    """An interval takes three columns."""
    columns: list[list[str]] = []
    for title, *cells in zip(table.header, *table.rows, strict=True):
        found = [INTERVAL.fullmatch(cell) for cell in cells]
        if not any(found):
            columns.append([title, *cells])
            continue
        unit = " (%)" if any(x and x[2] for x in found) else ""
        columns.append(
            [title + unit, *(x[1] if x else c for x, c in zip(found, cells, strict=True))]
        )
        for end, group in (("low", 3), ("high", 4)):
            columns.append([f"{title} {end}{unit}", *(x[group] if x else "" for x in found)])
    rows = ([_inert(cell) for cell in row] for row in zip(*columns, strict=True))
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()


def _inert(cell: str) -> str:
    if re.fullmatch(NUMBER, cell):
        return cell.replace("∞", "inf")
    return "" if cell == "–" else "'" * cell.lstrip(" ").startswith(FORMULA) + cell


def as_latex(table: Table) -> str:
    """A tabular that needs no package."""
    header, *rows = (" & ".join(map(_escaped, row)) + r" \\" for row in (table.header, *table.rows))
    begin = rf"\begin{{tabular}}{{{'l' * len(table.header)}}}"
    return "\n".join([begin, r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}", ""])


def _escaped(cell: str) -> str:
    return re.sub(r"(?<![\w-])-(?=\d)", "−", cell).translate(str.maketrans(LATEX))
