"""Schemes: pure functions from who holds what, and how many bytes, to slots."""

from typing import NamedTuple

SCHEME_NAMES = ("mr", "uncoded", "cmr", "hcmr", "packed", "adaptive")


class Groups(NamedTuple):
    """The paper's two groups, and the (t1, t2) of each integer setting that shares the data."""

    strong: tuple[int, ...]
    weak: tuple[int, ...]
    settings: tuple[tuple[int, int], ...]


class Scheme(NamedTuple):
    """What a schedule depends on, apart from the values and the link."""

    name: str
    groups: Groups | None = None  # for `hcmr` and `cmr`
    max_listeners: int | None = None
