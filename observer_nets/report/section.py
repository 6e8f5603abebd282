"""What the terminal and the page are made of."""

from collections.abc import Sequence
from typing import NamedTuple


class Table(NamedTuple):
    caption: str
    header: list[str]
    rows: list[list[str]]
    folded: bool = False  # on the page, and left out of the terminal

    @classmethod
    def of(cls, caption: str, records: list[dict[str, str]], folded: bool = False) -> "Table":
        """With the columns in which any record has something."""
        header = list(dict.fromkeys(key for each in records for key in each if each[key]))
        rows = [[each.get(key, "") for key in header] for each in records]
        return cls(caption, header, rows, folded)


class Section(NamedTuple):
    key: str
    title: str
    tables: list[Table]
    remarks: list[str]


class Recipe(NamedTuple):
    """How to repeat an evaluation."""

    commands: str
    needs: Sequence[str] = ()  # the user's files, by the names that the commands give them
    made_with: Sequence[str] = ()  # the versions and devices of the trainings
