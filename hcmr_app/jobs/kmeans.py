"""k-means by Lloyd's algorithm. The rows stay on the nodes, and the centres go round.

The loss is the sum of the squared distances from each row to its nearest centre.
"""

from collections.abc import Generator, Iterator, Mapping
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from hcmr_app import BadInput, JobInput, Stage

input_format = "rows"

LOSS = -1  # its key, beside the clusters' numbers

type Pairs = Iterator[tuple[int, Any]]
type Shared = Mapping[int, Any]


def stages(
    data: JobInput,
    clusters: int | None = None,
    start: list[list[float]] | None = None,
    seed: int = 0,
    tolerance: float = 0.0,
    iterations: int = 300,
) -> Generator[Stage, list[tuple[int, Any]]]:
    rows, columns = sum(rows for rows, _ in data.shapes), max(width for _, width in data.shapes)
    if clusters is None:
        clusters = 8 if start is None else len(start)
    if not (0 < clusters <= rows and iterations > 0 and tolerance >= 0 and seed >= 0):
        raise BadInput(
            f"kmeans needs 1 to {rows} clusters, iterations >= 1, tolerance >= 0 and seed >= 0."
        )
    if start is None:
        first = partial(pick, np.random.default_rng(seed).choice(rows, clusters, replace=False))
    elif [np.shape(row) for row in start] == [(columns,)] * clusters and np.isfinite(start).all():
        first = partial(give, dict(enumerate(np.array(start, float))))
    else:
        raise BadInput(f"kmeans needs a start of {clusters} centres, each of {columns} numbers.")
    stage = partial(Stage, partition=lambda cluster, count: cluster % count, source=data)
    centres = dict((yield stage(map_batch=first, share=True)))
    for iteration in count(1):
        before, centres = centres, dict((yield stage(map_batch=assign, reduce=move, share=True)))
        data.record(loss=centres.pop(LOSS))
        shift = sum(np.square(centres[cluster] - before[cluster]).sum() for cluster in centres)
        if iteration == iterations or shift <= tolerance:
            break
    yield stage(map_batch=partial(give, dict.fromkeys(centres)), reduce=finish)


def pick(chosen: np.ndarray, numbers: np.ndarray, rows: np.ndarray) -> dict[int, Any]:
    clusters = np.flatnonzero(np.isin(chosen, numbers)).tolist()
    return {cluster: rows[numbers == chosen[cluster]][0].real.astype(float) for cluster in clusters}


def give(pairs: dict[int, Any], numbers: np.ndarray, rows: np.ndarray) -> dict[int, Any]:
    """Give the pairs just once, from the chunk that has the first row."""
    return pairs if numbers[0] == 0 else {}


def assign(numbers: np.ndarray, rows: np.ndarray, shared: Shared) -> Pairs:
    """Give each cluster's count and sum of this chunk's rows."""
    if np.iscomplexobj(rows):
        raise BadInput("kmeans needs real numbers. Give I and Q a column each.")
    centres = np.array([shared[key] for key in shared if key != LOSS])  # [cluster, column]
    middle = centres.mean(axis=0)  # measuring from here keeps precision
    offsets = centres - middle
    nearest = (np.square(offsets).sum(axis=1) - 2 * (rows - middle) @ offsets.T).argmin(axis=1)
    yield LOSS, float(np.square(rows - centres[nearest]).sum())
    for cluster in np.unique(nearest).tolist():
        members = rows[nearest == cluster]
        yield cluster, (len(members), members.sum(axis=0, dtype=float))
    if numbers[0] == 0:  # so that a cluster with no rows is reduced too
        yield from ((cluster, (0, 0.0)) for cluster in range(len(centres)))


def move(cluster: int, values: list[Any], shared: Shared) -> Pairs:
    if cluster == LOSS:
        yield LOSS, sum(values)
    else:
        members, total = map(sum, zip(*values, strict=True))
        yield cluster, total / members if members else shared[cluster]


def finish(cluster: int, values: list[None], shared: Shared) -> Pairs:
    yield cluster, shared[cluster]
