"""Web servers' logs, in the Common or the Combined Log Format."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, compress, count, repeat
from operator import not_
from typing import NamedTuple

type Place = tuple[str, int]  # file and line

_BLANK = r"[^\S\n]"
_PLAIN = r'[^"\\\n]*+'
_FIELDS = {
    "host": r"[^\s#]\S*+",
    "time": r"[^\[\]\n]*+",
    # Old servers did not escape quotes, so a request ends at the quote before the status.
    # It holds no `] "`, which shows that the line was cut and another written after it.
    "request": rf'{_PLAIN}(?:(?:\\.|(?<!\] )"){_PLAIN})*?',
    "status": r"\d{3}|-",
    "size": r"\d{1,20}|-",
    "referrer": rf'"{_PLAIN}(?:\\.{_PLAIN})*"',
}
_ENTRY = (
    r'{_}*+{host}{_}[^\[\n]*+\[{time}\]{_}++"{request}"{_}++{status}{_}++{size}'
    r"(?:{_}++{referrer}|(?=\s))"
)


class Request(NamedTuple):
    host: str
    time: str
    method: str
    url: str  # empty if the client sent none
    status: int | None
    size: int | None
    referrer: str | None


def _entry(*captured: str) -> str:
    fields = {name: f"({'' if name in captured else '?:'}{p})" for name, p in _FIELDS.items()}
    return _ENTRY.format(_=_BLANK, **fields)


def _each_line(*captured: str) -> re.Pattern[str]:
    """Give one match a line, whose groups are empty if the line is no entry."""
    return re.compile(rf"(?:{_entry(*captured)})?.*\n", re.ASCII)


_WHOLE, _REQUEST_ONLY = _each_line(*_FIELDS), _each_line("request")
_USUAL_URL = re.compile(
    r'[^\s#][^"\n]*+"[A-Z]++ ([!#-\[\]-~]++) HTTP/[\d.]++" \d{3} [\d-].*+\n|.*+\n'
)
_NO_ENTRY = rf"(?!{_entry()}|{_BLANK}*+(?:[#\n]|\Z))".encode()


def bad_lines(data: bytearray, start: int) -> Iterator[tuple[int, str]]:
    """Give each line from `start` on that is no entry, blank or comment, with its number."""
    first = re.compile(_NO_ENTRY).match(data, start)
    number = 1
    for found in chain(
        [first] if first else [], re.compile(b"\n" + _NO_ENTRY).finditer(data, start)
    ):
        number += data.count(b"\n", start, found.end())
        start = found.end()
        yield number, data[start : data.index(b"\n", start)].decode()


def parse_requests(keys: Iterable[Place], text: str) -> tuple[Iterable[Place], list[Request]]:
    """Parse the lines that are entries. Escapes stay as the server wrote them."""
    rows = _WHOLE.findall(text)
    is_entry = [row[0] for row in rows]
    if not any(is_entry):
        return [], []
    hosts, times, requests, statuses, sizes, referrers = zip(*compress(rows, is_entry), strict=True)
    columns = zip(
        hosts,
        times,
        [request.partition(" ")[0] for request in requests],
        _urls(requests),
        _numbers(statuses),
        _numbers(sizes),
        [quoted[1:-1] if quoted else None for quoted in referrers],
        strict=True,
    )
    return list(compress(keys, is_entry)), list(map(tuple.__new__, repeat(Request), columns))


def parse_urls(keys: Iterable[Place], text: str) -> tuple[Iterable[Place], list[str]]:
    """Give just the URL of each entry that has one. Bad lines must be omitted by the caller."""
    urls = _USUAL_URL.findall(text)
    if not all(urls):
        unusual = list(compress(count(), map(not_, urls)))
        lines = text.split("\n")
        requests = _REQUEST_ONLY.findall("".join(f"{lines[index]}\n" for index in unusual))
        for index, url in zip(unusual, _urls(requests), strict=True):
            urls[index] = url
    return compress(keys, urls), list(filter(None, urls))


def _urls(requests: Iterable[str]) -> list[str]:
    return [
        ((target := request.partition(" ")[2]).rpartition(" HTTP/")[0] or target).strip()
        for request in requests
    ]


def _numbers(texts: Iterable[str]) -> list[int | None]:
    return [None if text == "-" else int(text) for text in texts]
