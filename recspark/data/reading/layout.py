"""How a delimited text file is laid out, judged from its first lines."""

import csv
import re
from dataclasses import dataclass
from itertools import zip_longest

from recspark.data.config import Dataset
from recspark.data.reading.cells import NUMBER, looks_like_times
from recspark.data.reading.columns import candidates, is_book_crossing
from recspark.data.reading.head import MAX_LINE_BYTES, Head
from recspark.settings import InputError

MAX_TITLE_LINES = 50
Rows = list[list[str]]
_PRODUCT_CODE = re.compile(r"(?i)B0[0-9A-Z]{8}|\d{9}[\dX]|(i|item|p|product|m|movie|sku)[_-]?\d+")
_DIGIT = re.compile(r"\d")
_NAME_THEM = "set columns to their order, as in columns: [user, item, rating, timestamp]"


@dataclass(frozen=True)
class Layout:
    encoding: str
    separator: str
    escape: str
    names: list[str]
    has_header: bool
    above: Rows
    """The rows that are not data: any title, and the header."""
    sample: Rows
    """The first rows of data."""

    @property
    def splittable(self) -> bool:
        """Whether a line break always ends a row, so that Spark may start reading at any."""
        return self.encoding != "UTF-16" and not any("\n" in cell for row in self.sample for cell in row)

    def __str__(self) -> str:
        return f"{self.encoding} text, separated by {self.separator!r}, with {'a' if self.has_header else 'no'} header"


def find_layout(head: Head, dataset: Dataset) -> Layout:
    lines, order = head.lines, dataset.columns.order
    for number, line in enumerate(lines[: 0 if dataset.header is False else MAX_TITLE_LINES]):
        separator = dataset.separator or separator_of(line)
        names = _rows([line], separator)[0]
        if len(names) > 1 and all(candidates(role, names, dataset) for role in ("user", "item")):
            # Book-Crossing's few escapes and characters beyond ASCII come late in the file.
            books = is_book_crossing(names)
            encoding = "ISO-8859-1" if books and head.is_ascii and not dataset.encoding else head.encoding
            escape = "\\" if books else _escape(lines, separator)
            above, below = _rows(lines[: number + 1], separator), _rows(lines[number + 1 :], separator, escape)
            # A title may speak of users and items too, but the rows below it are not split as it is.
            if all(len(row) > 1 for row in list(filter(any, below))[:1]):
                return Layout(encoding, separator, escape, order or names, True, above, below)
    return _without_usual_names(head, dataset)


def _without_usual_names(head: Head, dataset: Dataset) -> Layout:
    filled_lines = list(filter(str.strip, head.lines[: 2 * MAX_TITLE_LINES]))
    separator = dataset.separator or separator_of(filled_lines[len(filled_lines) // 2])
    escape = _escape(head.lines, separator)
    rows = list(filter(any, _rows(head.lines, separator, escape)))
    body = _columns(rows[len(rows) // 2 :])
    width = sum(map(bool, body))
    if width < 2:
        raise InputError(f"no user and item columns; the first line is {head.first_line!r:.120}. Try setting separator")

    def is_label(row: list[str]) -> bool:
        """It has words above a column in which every cell has digits."""
        words = (cell and not _DIGIT.search(cell) and all(map(_DIGIT.search, below)) for cell, below in zip(row, body))  # noqa: B905
        return any(words) and not any(map(NUMBER.fullmatch, row))

    def is_title(row: list[str]) -> bool:
        cells = list(filter(None, row))
        return len(cells) < width and (is_label(row) or len(cells[0].split()) > 1)

    start = next((n for n, row in enumerate(rows[:MAX_TITLE_LINES]) if not is_title(row)), 0)
    has_header = is_label(rows[start]) if dataset.header is None else dataset.header
    above, below = rows[: start + has_header], rows[start + has_header :]
    names = dataset.columns.order or (rows[start] if has_header else _guess_names(_columns(below), dataset, head))
    return Layout(head.encoding, separator, escape, names, has_header, above, below)


def _guess_names(columns: Rows, dataset: Dataset, head: Head) -> list[str]:
    """By convention the user comes first, then the item, then a rating and a time."""
    filled = list(filter(None, columns))
    names = ["user", "item"]
    for cells in filled[2:]:
        is_numeric = 2 * sum(map(bool, map(NUMBER.fullmatch, cells))) > len(cells)
        names.append("timestamp" if looks_like_times(cells) else "rating" if is_numeric else "user")
    first_is_item = all(map(_PRODUCT_CODE.fullmatch, filled[0])) and not all(map(_PRODUCT_CODE.fullmatch, filled[1]))
    all_words = dataset.header is None and not any(_DIGIT.search(cells[0]) for cells in filled)
    if len(set(names)) < len(names) or first_is_item or all_words or dataset.columns.user or dataset.columns.item:
        raise InputError(
            f"no header names a user and an item, and their order is not clear from {head.first_line!r:.120}; "
            + _NAME_THEM
        )
    return [names.pop(0) if cells else "" for cells in columns]


def _columns(rows: Rows) -> Rows:
    """The filled cells of each column."""
    return [list(filter(None, column)) for column in zip_longest(*rows)]


def separator_of(line: str) -> str:
    if "::" in line:
        return "::"
    sniffer = csv.Sniffer()
    sniffer.preferred = ["\t", ";", ",", "|", " "]
    try:
        return sniffer.sniff(line[:2000], "".join(sniffer.preferred)).delimiter
    except csv.Error:
        return ","


def _escape(lines: list[str], separator: str) -> str:
    """Database dumps write a quote within a cell as \\", and everything else doubles it."""
    escaped = re.compile(rf'\\"(?:"(?:{re.escape(separator)}|$)|(?!"|{re.escape(separator)}|$))')
    return "\\" if any('\\"' in line and escaped.search(line) for line in lines) else '"'


def _rows(lines: list[str], separator: str, escape: str = '"') -> Rows:
    """Python's reader takes a separator of one character, so a control character stands in for a longer."""
    single = separator if len(separator) == 1 else "\x1f"
    csv.field_size_limit(max(MAX_LINE_BYTES, csv.field_size_limit()))
    rows = csv.reader(
        (line.replace(separator, single) for line in lines),
        delimiter=single,
        skipinitialspace=True,
        escapechar=escape.strip('"') or None,
    )
    return [[cell.strip() for cell in row] for row in rows]
