"""Keep passwords and tokens out of everything that recspark prints or stores."""

import re
from collections.abc import Iterable
from typing import Any

_SECRET = r"secret|passw|token|credential|(?:access|account|api|private)[._-]?key|signature|\bsig\b|\bpwd\b"
_IN_A_URI = re.compile(
    rf"""(?<=://)[^/\s:]*:(?!\d+/)[^\s"']*(?=@)            # user:password@, and not host:port/
       | (?:(?<=http://)|(?<=https://))[^/\s]+(?=@)        # token@
       | (?P<key>[?&;](?=[\w.-]{{0,40}}(?:{_SECRET}))[\w.-]+=)[^&;\s"']+""",
    re.IGNORECASE | re.VERBOSE,
)
_SHORTEST = 6
"""Shorter values, such as `true`, are switches."""
_known: set[str] = set()


def learn_secrets(settings: Iterable[tuple[str, str]]) -> None:
    """From now on, hide the value of each of these settings whose key says that it is secret."""
    _known.update(value for key, value in settings if _is_secret(key) and len(value) >= _SHORTEST)


def _is_secret(key: str) -> bool:
    return bool(re.search(_SECRET, key, re.IGNORECASE)) and not re.search(r"(?i)^pwd$|provider|tokenizer", key)


def redact(text: str) -> str:
    for secret in sorted(_known, key=len, reverse=True):
        text = text.replace(secret, "***")
    return _IN_A_URI.sub(r"\g<key>***", text)


def redact_values(settings: Any) -> Any:
    if isinstance(settings, dict):
        return {key: redact_values(value) for key, value in settings.items()}
    if isinstance(settings, list):
        return list(map(redact_values, settings))
    return redact(settings) if isinstance(settings, str) else settings
