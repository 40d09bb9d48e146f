"""Rows of numbers, however a spreadsheet or a logger saved them."""

import csv
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from crossview_localiser.errors import CrossviewError
from crossview_localiser.io import units
from crossview_localiser.io.text import read_text

MAX_BYTES, MAX_LINES, MAX_LINE = 100_000_000, 2_000_000, 5_000_000
_HEAD = 200  # rows within which the titles and the header must end
_BLANK = re.compile(r'[\s,;|"]*$')
_COMMENT = re.compile(r'[\s,;"]*#(?!N/A|[A-Z/0]+[!?])')  # a spreadsheet's #N/A or #VALUE! stands for a number
_NUMBER = re.compile(r"[-+]?(?=[.,]?\d)\d*(?:[.,]\d*|[ '\u2019]\d{3})*(?<![.,]{2})(?<!,)(?:[eE][-+]?\d+)?")
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # a fraction, or thousands
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:[{other} '\u2019]\d{{3}})+(?:[{mark}]\d+)?")
    for mark, other in (".,", ",.")
}


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]
    comment: str = ""  # the whole line, where it starts with a # that `cells` leaves out

    @cached_property
    def names(self) -> list[str]:
        """The cells as column names: lower case, without their units."""
        return [_name_and_unit(cell)[0] for cell in self.cells]

    @cached_property
    def words(self) -> list[str]:
        """The same with one underscore for any punctuation, so that `pose.position.x` matches `pose_position_x`."""
        return [re.sub(r"[\W_]+", "_", name).strip("_") for name in self.names[:999]]

    def unit(self, column: int) -> str:
        return _name_and_unit(self.cells[column])[1]

    def has_number(self, column: int) -> bool:
        return column < len(self.cells) and bool(_NUMBER.fullmatch(self.cells[column][:100]))


class Table:
    """Rows are split as they are asked for, so that a large file of something else is refused at once."""

    def __init__(self, path: Path, what: str, limit: int = MAX_BYTES) -> None:
        self.path, self.name, text = path, f"the {what} {path}", read_text(path, what, limit)
        too_many = max(text.count("\n"), text.count("\r")) > MAX_LINES
        self._lines = [] if too_many else text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        if too_many or max(map(len, self._lines)) > MAX_LINE:
            raise CrossviewError(f"{self.name} is past the limit of {MAX_LINES} lines of {MAX_LINE} characters")
        self.unfinished_line = len(self._lines)  # the one after the last line break, which may have been cut short
        spread = self._lines[:20] + self._lines[20 :: 1 + len(self._lines) // _HEAD]
        sample = [_plain(line[:2000]) for line in spread if not line.lstrip().startswith("# ")]

        def numbers(separator: str) -> int:
            lines = [line for line in sample if separator != " " or line.count("\t") < 3]  # 2 210 is then one number
            return sum(bool(_NUMBER.fullmatch(cell[:100])) for line in lines for cell in _split(line, separator))

        # The data decide the separator, since a title may contain anything.
        self.separator = max(";\t|, ", key=lambda mark: numbers(mark) * (mark == " " or mark in "".join(sample)))
        cells = [cell for line in sample for cell in _split(line, self.separator) if not _EITHER.fullmatch(cell)]
        marks = Counter(mark for cell in cells for mark in ".," if _shows_decimal_mark(cell, mark))
        self._mark = max(".,", key=marks.__getitem__) if marks or self.separator != ";" else ""
        other = "," if self._mark == "." else "."
        self._groups = any(other in cell and _GROUPED[self._mark or "."].fullmatch(cell) for cell in cells)

    def rows(self, after: int = 0, comments: bool = False) -> Iterator[Row]:
        """Those below the line `after` that are not blank."""
        for number, raw in enumerate(islice(self._lines, after, None), after + 1):
            line = _plain(raw)
            if mark := _COMMENT.match(line):
                if comments:
                    rest = (line[: mark.end() - 1] + line[mark.end() :]).lstrip("# ")
                    separator = next(
                        (each for each in (self.separator.strip(" "), *",;") if each and each in rest), " "
                    )
                    yield Row(number, _split(rest, separator), line[mark.end() - 1 :])
            elif not _BLANK.match(line):
                yield Row(number, _split(line, self.separator))

    @cached_property
    def head(self) -> list[Row]:
        """The first rows, comments among them."""
        return list(islice(self.rows(comments=True), _HEAD))

    def scale(self, header: Row, column: int, among: Mapping[str, float]) -> float | None:
        """The size of the unit that a header, or a row of units below it, gives a column."""
        below = self.units_row(header)
        unit = header.unit(column) or "".join(below.cells[column : column + 1] if below else []).strip("()[]- ")
        return units.size(unit, among, f"the column {header.names[column]} of {self.name}") if unit else None

    def metres(self, header: Row, columns: list[int]) -> list[float]:
        scales = [self.scale(header, column, units.METRES) for column in columns]
        if None in scales and set(scales) - {None, 1.0}:
            raise CrossviewError(f"{self.name} gives no unit for {header.names[columns[scales.index(None)]]}")
        return [scale or 1.0 for scale in scales]

    def units_row(self, header: Row) -> Row | None:
        below = next(self.rows(header.line, comments=True), None)
        cells = [cell for cell in below.cells if cell.strip("()[]- ")] if below else []
        known = sum(bool(units.find(cell, units.METRES | units.PIXELS)) for cell in cells)
        return below if known > 1 or not cells else None

    def number(self, row: Row, column: int) -> float:
        cell = plain = row.cells[column] if column < len(row.cells) else ""
        mark, other = self._mark or ".", "." if self._mark == "," else ","
        problem = "where a plain number should be"
        if (other in cell or not self._mark) and not self._groups and _EITHER.fullmatch(cell):
            plain, problem = (
                "",
                "that may be a fraction or thousands: drop the separator, or add a 0 to the fraction",
            )
        elif (other in cell or " " in cell or "'" in cell or "\u2019" in cell) and _GROUPED[mark].fullmatch(cell):
            plain = re.sub(f"[{other} '\u2019]", "", cell)
        elif other in cell and _NUMBER.fullmatch(cell[:100]):
            plain, problem = "", f"among numbers whose decimal mark is {mark!r}"
        try:
            value = float(plain.replace(",", "."))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise CrossviewError(f"line {row.line} of {self.name} has {cell[:40]!r} {problem}")
        return value


def _plain(line: str) -> str:
    return line if line.isascii() else unicodedata.normalize("NFKC", line).replace("\u2212", "-").replace("\ufeff", "")


def _shows_decimal_mark(cell: str, mark: str) -> bool:
    grouped = _GROUPED[mark].fullmatch(cell) and ("." in cell or "," in cell)
    return bool(grouped or re.fullmatch(rf"[-+]?\d*[{mark}]\d+(?:[eE][-+]?\d+)?", cell))


def _name_and_unit(cell: str) -> tuple[str, str]:
    """Of `x (mm)`, `x [mm]`, `x_mm`, `x/mm` or `x in mm`."""
    cell = cell[:200].lower()
    if bracketed := re.fullmatch(r"(.*?)\s*[(\[]\s*(?:in\s+)?(.*?)\s*[)\]]", cell):
        return bracketed[1], bracketed[2]
    suffixed = re.fullmatch(r"(.+?)(?:[ _]in)?[ _/]+([^\W\d_]+)", cell)
    if suffixed and units.find(suffixed[2], units.METRES | units.SECONDS | units.PIXELS):
        return suffixed[1], suffixed[2]
    return cell, ""


def _split(line: str, separator: str) -> list[str]:
    line = line.partition(" # ")[0]
    if separator == " ":
        is_plain = "(" not in line and "[" not in line and '"' not in line
        cells = line.split() if is_plain else re.findall(r'"[^"]{0,200}"|\S+(?: [(\[][^)\]]{0,40}[)\]])?', line)
        cells = cells if is_plain else [cell.strip('"') for cell in cells]
    elif '"' in line and len(line) < csv.field_size_limit():
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    else:
        cells = line.split(separator)
    cells = [cell.strip() for cell in cells] or [""]
    while len(cells) > 1 and not cells[-1]:
        cells.pop()
    return cells
