"""A CSV reader that detects the delimiter and header, and accepts common spreadsheet dialects."""

import csv
import io
import re
import reprlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from latentnav.utils.exceptions import FormatError
from latentnav.utils.io import read_text

MAX_CSV_BYTES = 2_000_000
DELIMITERS = ",;\t| "
MAX_HEADER_LINE = 30  # allows for titles and comments above the header
COMMENT_PATTERN = re.compile(
    r"#(?!N/A|[A-Z/0]+[!?])"
)  # excludes spreadsheet errors such as #DIV/0!
HEADING_PATTERN = re.compile(r"([a-z]*)[\s_]*(?:[(\[](.*)[)\]])?")  # name and optional unit
NUMBER_PATTERN = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)


class Column(NamedTuple):
    """The specification of one column."""

    names: tuple[str, ...]  # accepted names, canonical first
    units: tuple[str, ...] = ()  # accepted spellings of the unit
    limits: tuple[float, float] = (0, 0)  # (min, max) for `Row.parse_number`


class Row(NamedTuple):
    """The text of the requested columns in one data row."""

    source: str  # the file and line
    cells: dict[Column, str]

    def create_error(self, column: Column, cause: str) -> FormatError:
        """Return an error that names the file, line, column and value, followed by `cause`."""
        value = reprlib.repr(self.cells[column])
        return FormatError(f"{self.source}: {column.names[0]} is {value}: {cause}")

    def parse_number(self, column: Column) -> float:
        """Parse a cell with a decimal point or comma, and check it against `column.limits`."""
        text = self.cells[column].replace("−", "-")
        if not NUMBER_PATTERN.fullmatch(text):
            raise self.create_error(column, "expected a plain number; correct it or delete the row")
        value, (low, high) = float(text.replace(",", ".")), column.limits
        if not low <= value <= high:
            raise self.create_error(
                column, f"expected {low:.3g} to {high:.3g}, in {column.units[0]}"
            )
        return value


def read_table(
    path: Path, required: Sequence[Column], optional: Sequence[Column] = ()
) -> list[Row]:
    """Return the data rows of a CSV file, skipping other columns, blank rows and # comments.

    An `optional` column that the file lacks is absent from `Row.cells`.

    Raises:
        FormatError: The file is malformed, lacks a `required` column, or has no data rows.
    """
    text = read_text(path, MAX_CSV_BYTES)
    delimiter, header_line, header = _find_header(path, text, required)
    column_indices = _find_column_indices(
        f"{path}, line {header_line}", header, [*required, *optional]
    )
    rows = []
    for line_number, cells in _iterate_records(path, text, delimiter, header_line):
        if not cells or COMMENT_PATTERN.match(cells[0]) or cells == header:
            continue
        source = f"{path}, line {line_number}"
        if len(cells) > len(header):
            raise FormatError(
                f"{source}: {reprlib.repr(delimiter.join(cells))} has {len(cells)} values under "
                f"{len(header)} headings; name every column, and with decimal commas separate "
                "the columns by semicolons"
            )
        cells += [""] * (len(header) - len(cells))
        rows.append(Row(source, {column: cells[index] for column, index in column_indices.items()}))
    if not rows:
        raise FormatError(f"{path}: no rows below the header; add the measurements")
    return rows


def _iterate_records(
    path: Path, text: str, delimiter: str, skipped_line_count: int
) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and trimmed cells of each record after the skipped lines."""
    lines = io.StringIO(text).readlines()[skipped_line_count:]
    reader, line_number = (
        csv.reader(lines, delimiter=delimiter, skipinitialspace=True),
        skipped_line_count + 1,
    )
    try:
        for cells in reader:
            # An unclosed quote would silently consume the rest of the file.
            quote_count = "".join(
                lines[line_number - skipped_line_count - 1 : reader.line_num]
            ).count('"')
            if quote_count % 2 and any("\n" in cell for cell in cells):
                raise csv.Error
            yield line_number, _trim_cells(cells)
            line_number = skipped_line_count + reader.line_num + 1
    except csv.Error:
        raise FormatError(
            f"{path}, line {line_number}: a quote is never closed; close it"
        ) from None


def _trim_cells(cells: list[str]) -> list[str]:
    """Strip whitespace from the cells, and remove trailing empty ones."""
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _find_header(path: Path, text: str, required: Sequence[Column]) -> tuple[str, int, list[str]]:
    """Return the delimiter, the 1-based line number and the cells of the header.

    The delimiter is the first that splits a leading line into the required headings.
    """
    leading_lines = text.split("\n", MAX_HEADER_LINE)[:MAX_HEADER_LINE]
    lines = [
        line[:10_000].removeprefix("#") for line in leading_lines
    ]  # numpy.savetxt writes the #
    for delimiter in DELIMITERS:
        for line_number, line in enumerate(lines, 1):
            cells = _trim_cells(
                next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            )
            names = {_parse_heading(cell)[0] for cell in cells}
            if all(names.intersection(column.names) for column in required):
                return delimiter, line_number, cells
    line_number, line = next(
        ((n, line) for n, line in enumerate(lines, 1) if line.strip()), (1, "")
    )
    expected_header = ",".join(column.names[0] for column in required)
    raise FormatError(
        f"{path}, line {line_number}: expected the header '{expected_header}', not {line[:60]!r}"
    )


def _parse_heading(cell: str) -> tuple[str, str]:
    """Split a heading such as "Speed (m/s)" into a lowercase name and unit."""
    match = HEADING_PATTERN.fullmatch(cell.casefold())
    return (match[1], (match[2] or "").strip()) if match else ("", "")


def _find_column_indices(
    source: str, header: list[str], columns: list[Column]
) -> dict[Column, int]:
    column_indices: dict[Column, int] = {}
    for index, cell in enumerate(header):
        name, unit = _parse_heading(cell)
        for column in (column for column in columns if name in column.names):
            if column in column_indices:
                raise FormatError(
                    f"{source}: both '{header[column_indices[column]]}' and '{cell}' could be the "
                    f"{column.names[0]} column; rename one"
                )
            if unit and column.units and unit not in column.units:
                raise FormatError(f"{source}: '{cell}' must be in {column.units[0]}; convert it")
            column_indices[column] = index
    return column_indices
