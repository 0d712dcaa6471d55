"""Which column is the user, the item, the rating, the time and the type of event."""

import re
from collections.abc import Sequence

from recspark.data.config import Dataset
from recspark.settings import InputError, unknown

_USERS = ("user", "customer", "reviewer", "member", "visitor", "client")
_ITEMS = ("item", "movie", "book", "product", "film", "artist", "song", "track", "article", "anime", "game", "business")

# For each role, the usual names in order of preference. Those in one set are equally good.
USUAL_NAMES = {
    "user": [{"userid"}, {"user"}, {f"{n}id" for n in _USERS} | {"uid"}, set(_USERS)],
    "item": [{"itemid"}, {"item"}, {f"{n}id" for n in _ITEMS} | {"iid", "isbn", "asin", "sku"}, set(_ITEMS)],
    "rating": [{"rating"}, {"ratings", "bookrating", "starrating", "stars", "score", "overall"}],
    "timestamp": [
        {"timestamp"},
        {"unixreviewtime", "eventtime", "eventtimestamp"},
        {"time", "date", "datetime", "ts", "ratedat", "createdat", "eventdate", "reviewdate"},
    ],
}
_COUNTS = {"count", "counts", "weight", "plays", "playcount", "quantity", "qty"}

# Book-Crossing and Goodreads write 0 for "not rated". These columns give them away.
_BOOK_CROSSING = {"isbn", "bookrating"}
_GOODREADS = ({"bookid", "isread", "rating"}, {"bookid", "reviewid", "nvotes", "rating"})


def is_book_crossing(names: Sequence[str]) -> bool:
    return _BOOK_CROSSING.issubset(map(plain, names))


def zero_is_unrated(names: Sequence[str]) -> bool:
    return any(known.issubset(map(plain, names)) for known in (_BOOK_CROSSING, *_GOODREADS))


def plain(name: str) -> str:
    """A name without its letter case, spaces and punctuation, and without RecBole's type."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name).casefold()


def named(wanted: str, names: Sequence[str]) -> list[int]:
    if names.count(wanted) == 1:
        return [names.index(wanted)]
    return [n for n, name in enumerate(names) if plain(name) == plain(wanted)]


def candidates(role: str, names: Sequence[str], dataset: Dataset) -> list[int]:
    """The positions among `names` that suit `role` best."""
    if role in dataset.columns.model_fields_set:
        wanted = getattr(dataset.columns, role)
        return [] if wanted is None else named(wanted, names)
    choices = USUAL_NAMES[role]
    if role == "rating":
        choices = [_COUNTS, *choices] if dataset.counts else [] if dataset.events else choices
    matches = ([n for n, name in enumerate(names) if plain(name) in choice] for choice in choices)
    return next(filter(None, matches), [])


def find_roles(names: Sequence[str], numeric: Sequence[bool], dataset: Dataset) -> dict[str, int]:
    """The position of each role that the data has. `numeric` says which columns could hold ratings."""
    roles = {}
    for role in USUAL_NAMES:
        found, wanted = candidates(role, names, dataset), getattr(dataset.columns, role)
        if len(found) > 1:
            raise _ask(role, f"{' and '.join(repr(names[n]) for n in found)} could each be the {role}")
        if found:
            roles[role] = found[0]
        elif wanted is not None:
            raise InputError(f"columns.{role}: {unknown('column', wanted, names)}")
        elif role in ("user", "item"):
            raise _ask(role, f"no {role} column among {', '.join(map(repr, names))}")
    if dataset.events:
        if len(found := named(dataset.events.column, names)) != 1:
            raise InputError(f"events.column: {unknown('column', dataset.events.column, names)}")
        if "rating" in roles and not dataset.counts:
            raise InputError("events have no ratings; if columns.rating counts them, set counts: true")
        roles["event"] = found[0]
    if len(set(roles.values())) < len(roles):
        raise InputError("columns: one column cannot serve two roles")

    unused = [name for n, name in enumerate(names) if n not in roles.values() and numeric[n] and plain(name)]
    if "rating" in roles:
        return roles
    if dataset.counts:
        if len(unused) != 1:
            raise _ask("rating", "counts is set, but it is not clear which column has them")
        roles["rating"] = names.index(unused[0])
    elif unused and not dataset.events and "rating" not in dataset.columns.model_fields_set:
        raise InputError(
            f"is {' or '.join(map(repr, unused))} the rating? Set columns: {{rating: NAME}} if so, "
            "counts: true if it counts plays or purchases, or columns: {rating: null} to leave it out"
        )
    return roles


def _ask(role: str, cause: str) -> InputError:
    return InputError(f"{cause}; set columns: {{{role}: NAME}}")
