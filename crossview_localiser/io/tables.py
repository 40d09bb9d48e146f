"""Rows of numbers, however a spreadsheet or a logger saved them."""

import csv
import math
import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from crossview_localiser.errors import CrossviewError
from crossview_localiser.io.text import read_text

# A blank row, or a comment; but not a spreadsheet's #N/A or #VALUE!, which stands for a missing number.
_IGNORED = re.compile(r'[\s,;"]*($|#(?!N/A|[A-Z/0]+[!?]))')
_DECIMAL = r"[-+]?\d*{0}\d+(?:[eE][-+]?\d+)?"


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]

    @property
    def names(self) -> list[str]:
        """The cells as column names: lower case, without units in brackets."""
        return [re.sub(r"\s*[(\[].*", "", cell).lower() for cell in self.cells]

    @property
    def starts_with_number(self) -> bool:
        return bool(re.fullmatch(r"[-+]?[\d.,]*\d[\d.,]*(?:[eE][-+]?\d+)?", self.cells[0]))


class Table:
    """The rows that are neither blank nor comments."""

    def __init__(self, path: Path, what: str) -> None:
        self.name = f"the {what} {path}"
        text = unicodedata.normalize("NFKC", read_text(path, what)).replace("\u2212", "-")
        lines = [(number, line) for number, line in enumerate(text.splitlines(), 1) if not _IGNORED.match(line)]
        # The data decide the separator, since a title may contain anything.
        sample = lines[len(lines) // 2][1].strip(" ") if lines else ""
        spaced = len(re.split(r"(?<!,) +(?!,)", sample)) > 3
        separator = next(
            (mark for mark in ";\t|" if mark in sample.strip()), "," if "," in sample and not spaced else " "
        )
        self.rows = [Row(number, _split(line, separator)) for number, line in lines]

    def number(self, row: Row, column: int) -> float:
        cell = row.cells[column] if column < len(row.cells) else ""
        where = f"line {row.line} of {self.name}"
        if self._decimal_commas and "." in cell:
            raise CrossviewError(f"{where} has {cell!r} among numbers with decimal commas: remove thousands separators")
        try:
            value = float(cell.replace(",", ".") if self._decimal_commas else cell)
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise CrossviewError(f"{where} has {cell!r} where a plain number should be")
        return value

    @cached_property
    def _decimal_commas(self) -> bool:
        commas, points = (
            sum(bool(re.fullmatch(_DECIMAL.format(mark), cell)) for row in self.rows[:200] for cell in row.cells)
            for mark in (",", r"\.")
        )
        return commas > points


def _split(line: str, separator: str) -> list[str]:
    cells = line.split() if separator == " " else next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    cells = [cell.strip() for cell in cells]
    while len(cells) > 1 and not cells[-1]:
        cells.pop()
    return cells
