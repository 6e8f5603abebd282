"""What the terminal and the page are made of."""

from typing import NamedTuple


class Table(NamedTuple):
    caption: str
    header: list[str]
    rows: list[list[str]]

    @classmethod
    def of(cls, caption: str, records: list[dict[str, str]]) -> "Table":
        """With the columns in which any record has something."""
        header = list(dict.fromkeys(key for each in records for key in each if each[key]))
        return cls(caption, header, [[each.get(key, "") for key in header] for each in records])


class Section(NamedTuple):
    key: str
    title: str
    tables: list[Table]
    remarks: list[str]
