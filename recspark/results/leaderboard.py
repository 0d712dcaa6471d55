"""The leaderboard as rows of text, for the terminal and the report."""

from tabulate import tabulate

from recspark.results.runs import Board
from recspark.results.tables import Row

PARTS = ("warm", "repeat", "new")


def cells(board: Board) -> list[dict[str, str]]:
    """A line for each winner, by heading. Columns that would be empty are left out."""
    lines = [_line(board, place, board.tests[place["model"]]) for place in board.places]
    return [
        {heading: cell for heading, cell in line.items() if any(other[heading] for other in lines)} for line in lines
    ]


def as_text(board: Board) -> str:
    if not board.places:
        return f"{board.dataset}: no model has a result"
    table = tabulate(cells(board), "keys", disable_numparse=True)
    return "\n".join([f"Leaderboard for {board.dataset}", table, *board.sweep["notes"]])


def _line(board: Board, place: Row, test: Row) -> dict[str, str]:
    lead, spread = board.metric, place["validation_std"]
    line = {
        "": str(place["place"] or "-"),
        "model": place["model"],
        f"validation\n{lead}": _number(place["validation"]) + ("" if spread is None else f" ± {spread:.4f}"),
        f"test\n{lead}": _number(place["test"]),
        "95%\ninterval": "" if place["test_low"] is None else "{test_low:.4f} to {test_high:.4f}".format(**place),
        "against\nleader": "failed on test" if test["status"] != "ok" else place["verdict"] or "",
        f"lift over\n{board.sweep['baseline']}": (
            "" if place["lift"] is None else "{lift:+.1%} ({lift_low:+.1%} to {lift_high:+.1%})".format(**place)
        ),
    }
    line |= {f"test\n{metric}": _number(test.get(metric.column)) for metric in board.metrics}
    line |= {f"{part}\n{m}": _number(test.get(f"{m.column}_{part}")) for part in PARTS for m in board.metrics}
    return line | {"fit\nseconds": _number(test.get("fit_seconds"), 1), "chosen": place["chosen"]}


def _number(value: float | None, digits: int = 4) -> str:
    return "" if value is None else f"{value:.{digits}f}"
