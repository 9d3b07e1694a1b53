"""Errors in a user's job, told in terms of the user's own code and data."""

import reprlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from hcmr_app.values.kinds import Unsupported
from phy.errors import BadInput, RunFailed
from phy.plugins.files import describe, headline, source_file

_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 120


class JobError(RunFailed):
    """The job's own code failed."""


def brief(item: Any) -> str:
    return _BRIEF.repr(item)


@contextmanager
def blame(
    role: str, function: Callable[..., Any] | None, record: Callable[[], str] = str
) -> Iterator[None]:
    """Turn an exception from the job's function into a JobError that shows `record()`."""
    try:
        yield
    except BadInput, RunFailed, MemoryError:
        raise
    except (Exception, SystemExit) as error:
        if isinstance(error, SystemExit) and type(error) is not SystemExit:
            raise  # the command line's answer to a signal, not the job's sys.exit()
        if isinstance(error, Unsupported):
            cause = (
                f"The job's {role} gave {error}, which cannot be shuffled. Use text, bytes, "
                "numbers, tuples, lists, dicts, sets or NumPy arrays, not subclasses of your own."
            )
        elif place := describe(error, source_file(function)):
            cause = f"The job raised {place}"
        else:
            cause = f"The job's {role} {_CONTRACTS[role]}, but this led to {headline(error)}."
        raise JobError(f"{cause}\n{record()}".rstrip()) from error


_YIELDS_PAIRS = "must take two arguments and yield (key, value) pairs"
_CONTRACTS = {
    "map": _YIELDS_PAIRS,
    "map_batch": "must take keys and values, and yield pairs or return a dict",
    "combine": _YIELDS_PAIRS,
    "reduce": _YIELDS_PAIRS,
    "partition": "must take a key and a count, and return an integer from 0 to count - 1",
    "split": "must return a bytes object for each reduce function",
    "merge": "must return bytes",
    "stages": "must take the input and yield Stage objects",
}
