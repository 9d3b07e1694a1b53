"""Sort lines by their bytes. The parts, joined in order, equal `LC_ALL=C sort`.

Each part takes a range of lines, bounded by splitters drawn from a sample. Intermediate values
are the lines themselves, so the shuffle carries exactly their bytes.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import accumulate, pairwise

from hcmr_app import ByteStage, JobInput

input_format = "bytes"
SAMPLED_LINES = 200_000

# A line, and the fraction of its copies that go before the cut, so that repeats spread evenly.
Splitter = tuple[bytes, float]


def stages(data: JobInput) -> Iterator[ByteStage]:
    sample = sorted(data.sample(SAMPLED_LINES)) or [b""]
    splitters = []
    for share in accumulate(data.shares[:-1]):
        position = share * len(sample)
        line = sample[int(position)]
        first, last = bisect_left(sample, line), bisect_right(sample, line)
        splitters.append((line, (position - first) / (last - first)))
    yield ByteStage(partial(split, splitters), merge)


def split(splitters: list[Splitter], lines: list[bytes]) -> list[bytes]:
    lines.sort()
    cuts = []
    for line, fraction in splitters:
        first, last = bisect_left(lines, line), bisect_right(lines, line)
        cuts.append(first + round(fraction * (last - first)))
    return [join(lines[start:stop]) for start, stop in pairwise([0, *cuts, len(lines)])]


def merge(runs: Iterable[bytes]) -> bytes:
    return join(sorted(line for run in runs for line in run.split(b"\n")[:-1]))


def join(lines: list[bytes]) -> bytes:
    return b"\n".join([*lines, b""])
