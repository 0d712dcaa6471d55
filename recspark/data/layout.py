"""How a delimited text file is laid out, judged from its first lines."""

import codecs
import csv
import io
import re
from dataclasses import dataclass

from charset_normalizer import from_bytes

from recspark.data.columns import candidates, is_book_crossing
from recspark.data.config import Dataset
from recspark.settings import InputError
from recspark.storage import Location

SAMPLE_BYTES = 2**17
MAX_TITLE_LINES = 50
MOVIELENS_COLUMNS = ["user", "item", "rating", "timestamp"]
_MOVIELENS_ROW = re.compile(r"\d+ \d+ [\d.,]+ \d{9,10}")
_JAVA_ENCODINGS = {"utf-8": "UTF-8", "utf-8-sig": "UTF-8", "utf-16": "UTF-16", "iso8859-1": "ISO-8859-1"}


@dataclass(frozen=True)
class Layout:
    encoding: str
    separator: str
    names: list[str]
    above: list[list[str]]
    """The rows that are not data: any title, and the header."""
    sample: list[list[str]]
    """The first rows of data."""

    @property
    def splittable(self) -> bool:
        """Whether a line break always ends a row, so that Spark may start reading at any."""
        return self.encoding != "UTF-16" and not any("\n" in cell for row in self.sample for cell in row)

    def __str__(self) -> str:
        header = "no header, as MovieLens" if self.names is MOVIELENS_COLUMNS else "a header"
        return f"{self.encoding} text, separated by {self.separator!r}, with {header}"


def find_layout(file: Location, dataset: Dataset) -> Layout:
    head = file.head(SAMPLE_BYTES)
    encoding, text = _decode(head, dataset.encoding)
    lines = io.StringIO(text, newline=None).readlines()[: -1 if len(head) == SAMPLE_BYTES else None]
    if not (first := next(filter(str.strip, lines), None)):
        raise InputError("the file is empty, or its first line is too long")

    for number, line in enumerate(lines[:MAX_TITLE_LINES]):
        separator = dataset.separator or _separator(line)
        names = _rows([line], separator)[0]
        if len(names) > 1 and all(candidates(role, names, dataset.columns) for role in ("user", "item")):
            above, below = _rows(lines[: number + 1], separator), _rows(lines[number + 1 :], separator)
            if is_book_crossing(names) and head.isascii() and not dataset.encoding:
                encoding = "ISO-8859-1"  # its few other characters come later
            # A title may speak of users and items too, but the rows below it are not split as it is.
            if all(len(row) > 1 for row in list(filter(any, below))[:1]):
                return Layout(encoding, separator, names, above, below)
    for number, line in enumerate(lines[:MAX_TITLE_LINES]):
        separator = dataset.separator or _separator(line)
        cells = list(filter(None, _rows([line], separator)[0]))
        if _MOVIELENS_ROW.fullmatch(" ".join(cells)):
            above, below = _rows(lines[:number], separator), _rows(lines[number:], separator)
            # A title is a cell or two. Anything longer may be a row of data, or a header of unknown names.
            if all(len(list(filter(None, row))) <= 2 for row in above) and all(below[0][:4]):
                return Layout(encoding, separator, MOVIELENS_COLUMNS, above, below)
            break
    raise InputError(
        f"no header names a user and an item column; the first line is {first.strip()!r:.120}. "
        "Add a header such as user,item,rating, or name yours with columns: {user: NAME, item: NAME}"
    )


def _decode(head: bytes, encoding: str | None) -> tuple[str, str]:
    """The encoding as Spark names it, and the text."""
    if encoding is None:
        whole_lines = head[: head.rfind(b"\n") + 1] if len(head) == SAMPLE_BYTES and 0 not in head else head
        match = from_bytes(whole_lines, cp_isolation=["utf_8", "utf_16", "latin_1"], threshold=1).best()
        encoding = match.encoding if match else "utf-8"
    try:
        name = codecs.lookup(encoding).name
        return _JAVA_ENCODINGS[name], head.decode(name, "replace").removeprefix("\ufeff")
    except LookupError:
        raise InputError(f"encoding: {encoding!r} is not one of utf-8, utf-16 and latin-1") from None


def _separator(line: str) -> str:
    if "::" in line:
        return "::"
    sniffer = csv.Sniffer()
    sniffer.preferred = ["\t", ";", ",", "|", " "]
    try:
        return sniffer.sniff(line, "".join(sniffer.preferred)).delimiter
    except csv.Error:
        return ","


def _rows(lines: list[str], separator: str) -> list[list[str]]:
    """Python's reader takes a separator of one character, so a control character stands in for a longer."""
    single = separator if len(separator) == 1 else "\x1f"
    rows = csv.reader((line.replace(separator, single) for line in lines), delimiter=single, skipinitialspace=True)
    return [[cell.strip() for cell in row] for row in rows]
