"""Counts of detected and visible landmarks by speed, and their CSV format."""

import csv
import re
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from latentnav.floor.csv_reader import Column, Row, read_table
from latentnav.utils.io import write_atomically

SPEED_COLUMN = Column(("speed", "velocity", "v"), ("m/s", "mps"), (0, 10))
DETECTED_COLUMN = Column(("detected", "detections", "detection"), ("0/1", "count", "n"))
VISIBLE_COLUMN = Column(("visible", "total", "trials"), ("count", "n"))
BOOLEAN_VALUES = {"true": 1, "yes": 1, "y": 1, "t": 1, "false": 0, "no": 0, "n": 0, "f": 0}
COUNT_PATTERN = re.compile(r"\+?(\d{1,9})([.,]0*)?")
SCIENTIFIC_PATTERN = re.compile(r"\d([.,]\d+)?e\+?0*[0-8]", re.IGNORECASE)  # R writes 1e+05
THOUSANDS_PATTERN = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


class Detections(NamedTuple):
    """Detection counts, with one row per image or per landmark in an image."""

    speeds: np.ndarray  # (N,) m/s
    detected: np.ndarray  # (N,) number of landmarks detected
    visible: np.ndarray  # (N,) number of landmarks in view

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a CSV file with the columns `speed`, `detected` and, optionally, `visible`."""
        rows = [
            _parse_row(row)
            for row in read_table(path, [SPEED_COLUMN, DETECTED_COLUMN], [VISIBLE_COLUMN])
        ]
        return cls(*map(np.array, zip(*rows, strict=True)))

    def save(self, path: Path) -> None:
        """Write the counts atomically as a CSV file."""
        with (
            write_atomically(path) as temporary_path,
            temporary_path.open("w", encoding="utf-8", newline="") as file,
        ):
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(
                column.names[0] for column in (SPEED_COLUMN, DETECTED_COLUMN, VISIBLE_COLUMN)
            )
            writer.writerows(zip(*(values.tolist() for values in self), strict=True))

    def pool_rows(self, labels: np.ndarray) -> Self:
        """Sum the counts of rows with equal (N,) `labels`, and average their speeds."""
        groups = np.unique(labels, return_inverse=True)[1]
        speeds, detected, visible = (np.bincount(groups, values) for values in self)
        return type(self)(speeds / np.bincount(groups), detected, visible)


def _parse_row(row: Row) -> tuple[float, int, int]:
    """Return the speed, the detected count and the visible count of `row`."""
    speed, detected_text = row.parse_number(SPEED_COLUMN), row.cells[DETECTED_COLUMN].casefold()
    if VISIBLE_COLUMN not in row.cells:
        detected = (
            BOOLEAN_VALUES[detected_text]
            if detected_text in BOOLEAN_VALUES
            else _parse_count(row, DETECTED_COLUMN)
        )
        if detected > 1:
            raise row.create_error(
                DETECTED_COLUMN, "out of how many? Add a column 'visible', or use 0 and 1"
            )
        return speed, detected, 1
    visible = _parse_count(row, VISIBLE_COLUMN)
    detected = (
        BOOLEAN_VALUES[detected_text]
        if detected_text in BOOLEAN_VALUES and visible == 1
        else _parse_count(row, DETECTED_COLUMN)
    )
    if detected > visible:
        raise row.create_error(
            DETECTED_COLUMN, f"more than the {visible} visible; check the columns' order"
        )
    return speed, detected, visible


def _parse_count(row: Row, column: Column) -> int:
    text = row.cells[column]
    if THOUSANDS_PATTERN.fullmatch(text):
        raise row.create_error(column, "thousands or decimals? Write the count in digits alone")
    if SCIENTIFIC_PATTERN.fullmatch(text):
        text = f"{Decimal(text.replace(',', '.')):f}"
    if not (match := COUNT_PATTERN.fullmatch(text)):
        raise row.create_error(
            column, "expected a whole count in digits; correct it or delete the row"
        )
    return int(match[1])
