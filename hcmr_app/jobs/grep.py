"""Find the lines that match a regular expression. The keys are (file, line number)."""

import re
from collections.abc import Iterable, Iterator

from hcmr_app import BadInput, JobInput, Stage

Place = tuple[str, int]


def stages(data: JobInput, pattern: str, ignore_case: bool = False) -> Iterator[Stage]:
    try:
        search = re.compile(pattern, re.IGNORECASE if ignore_case else 0).search
    except re.error as error:
        raise BadInput(f"The pattern {pattern!r} is no regular expression: {error}.") from None

    def matches(places: Iterable[Place], lines: list[str]) -> dict[Place, str]:
        return {place: line for place, line in zip(places, lines, strict=True) if search(line)}

    yield Stage(map_batch=matches)
