"""The first lines of a text file, from which its layout is judged."""

import codecs
import io
from dataclasses import dataclass
from typing import Self

from charset_normalizer import from_bytes

from recspark.data.reading.table import SAMPLE_ROWS
from recspark.settings import InputError
from recspark.storage import Location

MAX_LINE_BYTES = 2**20
TOO_LONG = f"a line is longer than the limit of {MAX_LINE_BYTES:,} bytes"
_JAVA_ENCODINGS = {"utf-8": "UTF-8", "utf-8-sig": "UTF-8", "utf-16": "UTF-16", "iso8859-1": "ISO-8859-1"}
_ALIASES = {"ascii": "utf-8", "cp1252": "iso8859-1", "utf-16-le": "utf-16", "utf-16-be": "utf-16"}
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or an Excel workbook; unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save it as CSV",
    b"\x1f\x8b": "compressed with gzip; give it a name that ends in .gz",
    b"PAR1": "Parquet, among text files",
}


@dataclass(frozen=True)
class Head:
    encoding: str
    """As Spark names it."""
    lines: list[str]
    is_ascii: bool

    @classmethod
    def of(cls, file: Location, encoding: str | None) -> Self:
        start = file.read(MAX_LINE_BYTES)
        for mark, kind in _NOT_TEXT.items():
            if start.startswith(mark):
                raise InputError(f"{file.name} is {kind}")
        is_cut = len(start) == MAX_LINE_BYTES
        if encoding is None:
            whole_lines = start[: max(map(start.rfind, b"\r\n")) + 1] if is_cut and 0 not in start else start
            match = from_bytes(whole_lines, cp_isolation=["utf_8", "utf_16", "latin_1"], threshold=1).best()
            encoding = match.encoding if match else "utf-8"
        try:
            name = codecs.lookup(encoding).name
            name = _ALIASES.get(name, name)
            for_spark = _JAVA_ENCODINGS[name]
        except LookupError:
            raise InputError(f"encoding: {encoding!r} is not one of utf-8, utf-16 and latin-1") from None
        text = start.decode(name, "replace").removeprefix("\ufeff")
        lines = io.StringIO(text, newline=None).readlines()[: -1 if is_cut else None][:SAMPLE_ROWS]
        if is_cut and not any(map(str.strip, lines)):
            raise InputError(TOO_LONG)
        return cls(for_spark, lines, start.isascii())

    @property
    def first_line(self) -> str:
        """Empty only if the file is."""
        return next(filter(None, map(str.strip, self.lines)), "")
