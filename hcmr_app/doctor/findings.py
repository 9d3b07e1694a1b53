"""What a stage of the doctor found."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from phy.errors import BadInput, RunFailed


class Finding(NamedTuple):
    stage: str
    # "absent" is an optional part that is not installed; "skipped" needs more than is there.
    verdict: Literal["ok", "failed", "absent", "skipped"]
    lines: tuple[str, ...]
    error: BadInput | RunFailed | None = None  # its text is the cause and the cure


def examine(stage: str, check: Callable[[list[str]], None], optional: bool = False) -> Finding:
    """Run a check, which notes what it measures in a list and raises what it finds wrong."""
    lines: list[str] = []
    try:
        check(lines)
    except (BadInput, RunFailed) as error:
        verdict: Literal["absent", "failed"] = "absent" if optional else "failed"
        return Finding(stage, verdict, (*lines, *str(error).splitlines()), error)
    return Finding(stage, "ok", tuple(lines))
