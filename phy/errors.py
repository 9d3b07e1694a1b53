"""The two kinds of error that every layer reports to users."""

from collections.abc import Iterable
from difflib import get_close_matches


class BadInput(ValueError):
    """A setting, file or installation that cannot be used. The command line exits with 2."""


class RunFailed(RuntimeError):
    """A run that started and could not finish. The command line exits with 1."""


def unknown_name(kind: str, name: str, known: Iterable[str], otherwise: str = "") -> BadInput:
    """Refuse a name, and offer the nearest one."""
    known = list(known)
    last_parts = {option.rpartition(".")[2]: option for option in reversed(known)}
    nearest = get_close_matches(name.lower(), known, 1, 0.8) or [
        last_parts[part] for part in get_close_matches(name.lower().split(".")[-1], last_parts, 1)
    ]
    if nearest:
        cure = f"Did you mean {nearest[0]!r}?"
    elif len(known) > 20:
        cure = "docs/settings.md lists them."
    else:
        cure = f"Choose from {', '.join(known)}{otherwise}." if known else "There are none."
    return BadInput(f"There is no {kind} {name!r}. {cure}")
