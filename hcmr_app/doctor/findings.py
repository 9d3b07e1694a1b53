"""What a stage of the doctor found."""

from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from phy.errors import BadInput, RunFailed

# "absent" is an optional part that is not installed, "warning" rules out only some schemes, and
# "skipped" needs more than is there.
type Verdict = Literal["ok", "failed", "warning", "absent", "skipped"]
# A check gives lines that say what it measured, and raises what it finds wrong.
type Check = Callable[[], Iterable[str]]


class Finding(NamedTuple):
    stage: str
    verdict: Verdict
    lines: tuple[str, ...]
    error: BadInput | RunFailed | None = None  # its text is the cause and the cure


def examine(stage: str, check: Check, otherwise: Verdict = "failed") -> Finding:
    lines: list[str] = []
    try:
        lines += map(str, check())
    except (BadInput, RunFailed) as error:
        return Finding(stage, otherwise, (*lines, *str(error).splitlines()), error)
    return Finding(stage, "ok", tuple(lines))
