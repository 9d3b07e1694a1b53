"""A job's profile: its speeds, and its intermediate bytes on chunks of several sizes.

What a combiner saves depends on a chunk's size, and so on the scheme and the waves.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from hcmr_app.inputs.datasets import Dataset, LineChunk, Lines, Rows
from hcmr_app.mapreduce.job import Job
from hcmr_app.mapreduce.shared import NOTHING_SHARED, Shared
from hcmr_app.mapreduce.stages import AnyStage
from hcmr_app.settings import Settings
from hcmr_app.values.job_errors import JobError
from phy.arrays import Floats

USUAL_CHUNKS = 16
LEAST_CHUNK_BYTES = 1000
MOST_TEXT_BYTES = 24_000_000
ENOUGH_TIMED_S = 0.02  # of mapping one chunk
SAMPLE_SHARE = 1 / 64  # of one node's part of the input, in the largest chunk of a run's own sample
SAMPLE_S = 0.2e-3  # or as much as is mapped in this time, if that is more
TINY_JOB_S = 4e-3  # less than it takes to choose and then to shuffle anything
SAMPLE_STEPS = np.array([1 / 9, 1 / 3, 1])
FALL_NOISE = 0.08  # of the fall that a small sample shows
SLOPE_FALL = 0.15  # of what a combiner saves, for each e-fold of a chunk's size: Zipf's law


class StageProfile(NamedTuple):
    input_bytes: float
    fractions: Floats  # [chunk], of the input, ascending
    sizes: Floats  # [chunk] intermediate bytes
    shared_bytes: int = 0

    def intermediate_bytes(self, chunks: Floats | int) -> Floats:
        """Predict the stage's bytes, when its input is mapped in so many equal chunks.

        On logarithmic axes, a chunk's bytes go on beyond the sample with its last slope.
        That keeps falling, since keys run out.
        """
        x, y, at = np.log(self.fractions), np.log(self.sizes + 1e-9), -np.log(chunks)
        slopes = (np.diff(y) / np.diff(x)).clip(0, 1).tolist() or [1.0]
        seen = 2 * (slopes[-2] - slopes[-1]) / (x[-1] - x[-3]) if len(x) > 2 else 0
        fall = max(seen - FALL_NOISE, SLOPE_FALL * (1 - slopes[-1]))
        above = np.minimum(np.maximum(at - x[-1], 0), slopes[-1] / (fall + 1e-9))
        beyond = above * (slopes[-1] - fall * above / 2) + slopes[0] * np.minimum(at - x[0], 0)
        return np.exp(np.interp(at, x, y) + beyond - at)


class JobProfile(NamedTuple):
    stages: list[StageProfile]
    map_bytes_per_s: float  # these two as given, or else as measured on this host
    reduce_bytes_per_s: float
    follows_shares: bool  # false where the job's own `partition` ignores reduce shares
    sample_s: float = 0.0  # for which the fastest node mapped the sample

    @property
    def input_bytes(self) -> float:
        return sum(stage.input_bytes for stage in self.stages)

    @property
    def intermediate_bytes(self) -> float:
        return sum(float(stage.intermediate_bytes(USUAL_CHUNKS)) for stage in self.stages)


class _Stop(Exception):
    """Carries a job's first stage out of it."""


def profile_start(job: Job, dataset: Dataset, settings: Settings, nodes: int) -> JobProfile:
    """Profile a job as a run can afford to: by its first stage, on 2 % of a node's part."""

    def stop(stage: AnyStage, *_: object) -> list[bytes]:
        raise _Stop(stage)

    shares = _even_shares(settings, nodes)
    try:
        job.execute(dataset, shares, stop)
    except _Stop as stopped:
        (stage,) = stopped.args
    map_rate, reduce_rate = settings.map_bytes_per_s, settings.reduce_bytes_per_s
    if not (map_rate and reduce_rate):
        timed = _Trial(stage, dataset, shares)
        for _ in timed.map(_doubling(dataset, 12)[:-2]):
            if len(timed.values) > 1 and timed.map_s[-1] > ENOUGH_TIMED_S:
                break
        with suppress(JobError):  # a reduce may need more than a sample
            timed.reduce()
        measured = _speeds([timed])
        map_rate, reduce_rate = map_rate or measured[0], reduce_rate or measured[1]

    size_bytes = dataset.size_bytes
    if size_bytes / map_rate + size_bytes / reduce_rate < TINY_JOB_S:
        unseen = StageProfile(size_bytes, np.ones(1), np.full(1, size_bytes))
        return JobProfile([unseen], map_rate, reduce_rate, _follows(stage))
    largest = min(
        max(SAMPLE_SHARE / nodes, SAMPLE_S * map_rate / (size_bytes + 1)), 1 / USUAL_CHUNKS
    )
    if isinstance(dataset, Rows):
        largest = min(max(largest, 1 / SAMPLE_STEPS[0] / max(len(dataset.rows), 1)), 1 / 2)
    trial = _Trial(stage, dataset, shares)
    sample_s = sum(trial.map((largest * SAMPLE_STEPS).tolist())) * size_bytes / map_rate
    return JobProfile([trial.profile()], map_rate, reduce_rate, _follows(stage), sample_s)


def profile_whole(job: Job, dataset: Dataset, settings: Settings, nodes: int) -> JobProfile:
    """Run all of a job in this process, with no shuffle, on chunks that double in size.

    Of long text, the job sees an even sample. Other input is taken whole, since the work on a
    part of a graph says little about the rest.
    """
    shares = _even_shares(settings, nodes)
    surplus = dataset.size_bytes // MOST_TEXT_BYTES if isinstance(dataset, Lines) else 0
    skipped = surplus.bit_length()  # of the largest chunks
    trials, stages, shared = list[_Trial](), [], NOTHING_SHARED

    def run_stage(stage: AnyStage, data: Dataset, stays: bool = False) -> list[bytes]:
        nonlocal shared
        own, scale = (skipped, 1) if data is dataset else (0, 2**skipped)
        trials.append(trial := _Trial(stage, data, shares, shared))
        fractions = _doubling(data, own + 6)
        list(trial.map(fractions[: max(len(fractions) - own, 2)]))
        outputs = trial.reduce()
        shared = Shared(outputs) if stage.share else shared
        input_bytes, fractions_seen, sizes, _ = trial.profile()
        shared_bytes = stage.share * sum(map(len, outputs))
        stages.append(
            StageProfile(scale * input_bytes, fractions_seen / scale, sizes, shared_bytes)
        )
        trial.values.clear()
        return outputs

    job.execute(dataset, shares, run_stage)
    map_rate, reduce_rate = _speeds(trials)
    return JobProfile(
        stages,
        settings.map_bytes_per_s or map_rate,
        settings.reduce_bytes_per_s or reduce_rate,
        all(_follows(trial.stage) for trial in trials),
    )


class _Trial:
    """One stage on some chunks of its input."""

    def __init__(
        self,
        stage: AnyStage,
        data: Dataset,
        shares: Sequence[float],
        shared: Shared = NOTHING_SHARED,
    ) -> None:
        self.stage, self.data, self.shares, self.shared = stage, data, shares, shared
        self.input_bytes = data.size_bytes
        self.values: list[list[bytes]] = []  # [chunk][function]
        self.fractions: list[float] = []  # these three are [chunk]
        self.sizes: list[int] = []
        self.map_s: list[float] = []
        self.reduce_s = 0.0

    def map(self, fractions: Sequence[float]) -> Iterator[float]:
        """Map a chunk for each fraction that is taken."""
        chunks = self.data.split([*fractions, *filter(None, [1 - sum(fractions)])])
        for fraction, chunk in zip(fractions, islice(chunks, len(fractions)), strict=True):
            values, time_s = _timed(self.stage.map_chunk, chunk, self.shares, self.shared)
            self.values.append(values)
            if isinstance(chunk, LineChunk) and chunk.data:  # whole lines, so more or less
                fraction = len(chunk.data) / self.input_bytes
            self.fractions.append(fraction)
            self.sizes.append(sum(map(len, values)))
            self.map_s.append(time_s)
            yield fraction

    def reduce(self) -> list[bytes]:
        columns = zip(*self.values, strict=True)
        reduced = [_timed(self.stage.reduce_function, column, self.shared) for column in columns]
        self.reduce_s = sum(time_s for _, time_s in reduced)
        return [output for output, _ in reduced]

    def profile(self) -> StageProfile:
        """A chunk that gave nothing may only have been too small for a record. Twins count once."""
        seen = [(0.0, 0)]
        for at, size in zip(self.fractions, self.sizes, strict=True):
            seen += [(at, size)] * (size > 0 and at > 1.5 * seen[-1][0])
        fractions, sizes = np.array(seen[1:] or [(1.0, 0)]).T
        return StageProfile(self.input_bytes, fractions, sizes)


def _timed[Result](function: Callable[..., Result], *arguments: Any) -> tuple[Result, float]:
    start_s = time.thread_time()
    return function(*arguments), time.thread_time() - start_s


def _speeds(trials: Sequence[_Trial]) -> tuple[float, float]:
    """Give the map's bytes a second, on each trial's largest chunk, and the reduce's."""
    map_s = sum(trial.map_s[-1] / trial.fractions[-1] for trial in trials)
    map_rate = sum(trial.input_bytes for trial in trials) / (map_s + 1e-9)
    reduce_s = sum(trial.reduce_s for trial in trials)
    reduce_rate = sum(sum(trial.sizes) for trial in trials) / reduce_s if reduce_s else map_rate
    return max(map_rate, 1.0), max(reduce_rate, 1.0)


def _doubling(data: Dataset, most: int) -> list[float]:
    """Give fractions that add up to 1. The first has a twin, and pays for warming up."""
    smallest = len(data.rows) if isinstance(data, Rows) else data.size_bytes // LEAST_CHUNK_BYTES
    count = min(max(smallest.bit_length() - 1, 3), most)
    return [0.5**step for step in (count, *range(count, 0, -1))]


def _even_shares(settings: Settings, nodes: int) -> tuple[float, ...]:
    functions = settings.functions or nodes
    return (1 / functions,) * functions


def _follows(stage: AnyStage) -> bool:
    return "partition" not in stage.hooks()
