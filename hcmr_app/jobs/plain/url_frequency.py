"""Count the requests for each URL in web logs."""

from collections.abc import Iterator

from hcmr_app.inputs.web_log import Request

input_format = "log"


def map(place: tuple[str, int], request: Request) -> Iterator[tuple[str, int]]:
    if request.url:
        yield request.url, 1


def reduce(url: str, counts: list[int]) -> Iterator[tuple[str, int]]:
    yield url, sum(counts)


combine = reduce
