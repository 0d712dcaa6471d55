"""Which column is the user, the item, the rating and the time."""

import re
from collections.abc import Sequence

from recspark.data.config import Columns
from recspark.settings import InputError, unknown

_USERS = ("user", "customer", "reviewer", "member", "visitor", "client")
_ITEMS = ("item", "movie", "book", "product", "film", "artist", "song", "track", "article", "anime", "game")

# For each role, the usual names in order of preference. Those in one set are equally good.
USUAL_NAMES = {
    "user": [{"userid"}, {"user"}, {f"{n}id" for n in _USERS} | {"uid"}, set(_USERS)],
    "item": [{"itemid"}, {"item"}, {f"{n}id" for n in _ITEMS} | {"iid", "isbn", "asin", "sku"}, set(_ITEMS)],
    "rating": [{"rating"}, {"ratings", "bookrating", "starrating", "stars", "score", "overall"}],
    "timestamp": [
        {"timestamp"},
        {"time", "date", "datetime", "ts", "ratedat", "createdat", "unixreviewtime"},
    ],
}


# Book-Crossing and Goodreads write 0 for "not rated". These columns give them away.
_BOOK_CROSSING, _GOODREADS = {"isbn", "bookrating"}, {"bookid", "isread", "rating"}


def is_book_crossing(names: Sequence[str]) -> bool:
    return _BOOK_CROSSING.issubset(map(plain, names))


def zero_is_unrated(names: Sequence[str]) -> bool:
    return is_book_crossing(names) or _GOODREADS.issubset(map(plain, names))


def plain(name: str) -> str:
    """A name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name).casefold()


def candidates(role: str, names: Sequence[str], columns: Columns) -> list[int]:
    """The positions among `names` that suit `role` best."""
    if role in columns.model_fields_set:
        wanted = getattr(columns, role)
        if wanted is None or names.count(wanted) == 1:
            return [] if wanted is None else [names.index(wanted)]
        choices = [{plain(wanted)}]
    else:
        choices = USUAL_NAMES[role]
    matches = ([n for n, name in enumerate(names) if plain(name) in choice] for choice in choices)
    return next(filter(None, matches), [])


def find_roles(names: Sequence[str], numeric: Sequence[bool], columns: Columns) -> dict[str, int]:
    """The position of each role that the data has. `numeric` says which columns could hold ratings."""
    roles = {}
    for role in USUAL_NAMES:
        found, wanted = candidates(role, names, columns), getattr(columns, role)
        if len(found) > 1:
            raise _ask(role, f"{' and '.join(repr(names[n]) for n in found)} could each be the {role}")
        if found:
            roles[role] = found[0]
        elif wanted is not None:
            raise InputError(f"columns.{role}: {unknown('column', wanted, names)}")
        elif role in ("user", "item"):
            raise _ask(role, f"no {role} column among {', '.join(map(repr, names))}")
    if len(set(roles.values())) < len(roles):
        raise InputError("columns: one column cannot serve two roles")

    unused = [name for n, name in enumerate(names) if n not in roles.values() and numeric[n] and plain(name)]
    if "rating" not in roles and "rating" not in columns.model_fields_set and unused:
        raise InputError(
            f"is {' or '.join(map(repr, unused))} the rating? Set columns: {{rating: NAME}}, "
            "or columns: {rating: null} if the data has no ratings"
        )
    return roles


def _ask(role: str, cause: str) -> InputError:
    return InputError(f"{cause}; set columns: {{{role}: NAME}}")
