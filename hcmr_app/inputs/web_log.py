"""Web servers' logs, in the Common or the Combined Log Format."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from hcmr_app.mapreduce.job_errors import brief
from phy.errors import BadInput

# Old servers did not escape quotes in a request, so it ends at the quote before the status.
_ENTRY = re.compile(
    r'(?P<host>\S+)\s[^\[]*\[(?P<time>[^\]]*)\]\s+"(?P<request>.*?)(?<!\\)"\s+(?P<status>\d{3}|-)'
    r'\s+(?P<size>\d{1,20}|-)(?:\s+"(?P<referrer>[^"]*)"|\s|$)',
    re.ASCII,
)


class Request(NamedTuple):
    host: str
    time: str
    method: str
    url: str  # empty if the client sent none
    status: int | None
    size: int | None
    referrer: str | None


def parse_requests(
    keys: Iterable[tuple[str, int]], lines: list[str]
) -> tuple[list[tuple[str, int]], list[Request]]:
    """Parse each line, passing over blank lines and comments."""
    kept, requests = [], []
    for key, line in zip(keys, map(str.strip, lines), strict=True):
        if not line or line.startswith("#"):
            continue
        if not (entry := _ENTRY.match(line)):
            raise BadInput(
                f"{key[0]}, line {key[1]} is not in Common or Combined Log Format: {brief(line)}. "
                "Mend or remove the line."
            )
        host, time, request, status, size, referrer = entry.groups()
        method, _, target = request.partition(" ")
        url = (target.rpartition(" HTTP/")[0] or target).strip()
        kept.append(key)
        requests.append(Request(host, time, method, url, _number(status), _number(size), referrer))
    return kept, requests


def _number(text: str) -> int | None:
    return None if text == "-" else int(text)
