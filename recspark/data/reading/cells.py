"""Turn a source's columns into ids, ratings and times. What cannot be read becomes null."""

import re
from collections.abc import Iterable

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from recspark.settings import InputError

NUMBER = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?")
SPREADSHEET_DAYS = "days since 1900"
_COMPACT_DAY = r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
_GROUPED_TIME = r"\d{1,3}(?:[,. \u00a0\u202f]\d{3}){2,}"
_TIME = re.compile(
    _GROUPED_TIME + r"|\d{9,19}(\.\d+)?|[\d.]+[eE]\+?(0?[89]|1\d)|\d+([-/. ])\w+\3\d+.*|[A-Z][a-z]+ \d+, \d{4}.*"
)
_SPREADSHEET_DAY = r"[3-5]\d{4}(\.\d+)?"  # 1982 to 2064
_DAYS = ("y/M/d", "d.M.y", "d MMM y", "d MMMM y", "d-MMM-y", "MMM d, y", "MMMM d, y")
_CLOCK = "[ H:mm[:ss]]"
_TWELVE_HOUR_CLOCK = " h:mm[:ss] a"
_DAY_OR_MONTH_FIRST = re.compile(r"(\d\d?)([/-])(\d\d?)\2(\d{4}|\d\d)\b")


def as_id(cell: Column, kind: T.DataType) -> Column:
    """Text, exactly. Whole numbers that were stored as floats lose their `.0`."""
    if isinstance(kind, T.FloatType | T.DoubleType):
        whole = cell.try_cast("long")
        return F.when(cell == whole, whole.cast("string")).when(~F.isnan(cell), cell.cast("string"))
    return F.nullif(cell, F.lit("")) if isinstance(kind, T.StringType) else cell.cast("string")


def is_blank(cell: Column, kind: T.DataType) -> Column:
    if isinstance(kind, T.StringType):
        return cell.isNull() | (F.trim(cell) == "")
    return cell.isNull() | F.isnan(cell) if isinstance(kind, T.FloatType | T.DoubleType) else cell.isNull()


def as_rating(cell: Column, kind: T.DataType) -> Column:
    if isinstance(kind, T.StringType):
        # 3,5 has a decimal comma. 1,234 could be a thousand, so it stays unreadable.
        cell = F.when(cell.contains(","), F.regexp_replace(cell, r",(\d\d?)$", ".$1")).otherwise(cell)
    number = cell.try_cast("float")
    return F.when(F.abs(number) < float("inf"), number)


def without_thousands(cell: Column, kind: T.DataType, grouped: str) -> Column:
    """As a spreadsheet may show a large number. The pattern `grouped` says which cells can be nothing else."""
    if not isinstance(kind, T.StringType):
        return cell
    return F.when(cell.try_cast("double").isNull() & cell.rlike(grouped), F.regexp_replace(cell, r"\D", "")).otherwise(
        cell
    )


def as_count(cell: Column, kind: T.DataType) -> Column:
    return as_rating(without_thousands(cell, kind, r"^[1-9]\d{0,2}([,\h]\d{3})+$"), kind)


def as_seconds(cell: Column, kind: T.DataType, date_format: str | None) -> Column:
    """Unix seconds, from a date or from a count of seconds, milli-, micro- or nanoseconds."""
    if not isinstance(kind, T.NumericType | T.StringType):
        return cell.cast("timestamp").cast("double")
    if date_format == SPREADSHEET_DAYS:
        return (cell.try_cast("double") - 25_569) * 86_400  # day 25,569 is 1 January 1970
    if date_format:
        return _parse(cell.cast("string"), [date_format]).cast("double")
    number = cell.try_cast("double")
    if isinstance(kind, T.StringType):
        number = F.coalesce(number, without_thousands(cell, kind, f"^{_GROUPED_TIME}$").try_cast("double"))
    size = F.abs(number)
    seconds = F.when(size < 1e11, number)
    for limit, unit in ((1e14, 1e3), (1e17, 1e6), (1e20, 1e9)):
        seconds = seconds.when(size < limit, number / unit)
    if isinstance(kind, T.NumericType):
        return seconds
    return F.coalesce(seconds, F.coalesce(cell.try_cast("timestamp"), _parse(cell, _DAYS)).cast("double"))


def _parse(text: Column, patterns: Iterable[str]) -> Column:
    """Patterns without a time of day take one."""
    clocks = [(p,) if re.search("[Hh]", p) else (p + _CLOCK, p + _TWELVE_HOUR_CLOCK) for p in patterns]
    return F.coalesce(*(F.try_to_timestamp(text, F.lit(pattern)) for each in clocks for pattern in each))


def looks_like_times(cells: list[str]) -> bool:
    """Unix times since 1973, or dates."""
    return 2 * sum(map(bool, map(_TIME.fullmatch, cells))) > len(cells) or bool(_format_of_numbers(cells))


def _format_of_numbers(cells: list[str]) -> str | None:
    forms = {SPREADSHEET_DAYS: _SPREADSHEET_DAY, "yyyyMMdd": _COMPACT_DAY, "yyyyMMddHHmmss": _COMPACT_DAY + r"\d{6}"}
    return next((name for name, form in forms.items() if cells and all(re.fullmatch(form, c) for c in cells)), None)


def numeric_date_format(cells: list[str]) -> str | None:
    """The form of dates such as 45322 or 20240131, or such as 01/02/2024, which only a day past the 12th settles."""
    if found := _format_of_numbers(cells):
        return found
    dates = [date for cell in cells if (date := _DAY_OR_MONTH_FIRST.match(cell))]
    if not dates:
        return None
    year = "yy" if len(dates[0][4]) == 2 else "y"
    day_first, month_first = (dates[0][2].join([*order, year]) for order in ("dM", "Md"))
    if any(int(date[1]) > 12 for date in dates):
        return day_first
    if any(int(date[3]) > 12 for date in dates):
        return month_first
    raise InputError(
        f"the date {dates[0][0]!r} is ambiguous; set date_format: {day_first} or date_format: {month_first}"
    )
