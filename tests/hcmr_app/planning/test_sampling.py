"""A job's profile, against mapping the real chunks."""

import random
from contextlib import contextmanager

import numpy as np
import pytest

from hcmr_app import Stage
from hcmr_app.inputs.datasets import Lines, Rows
from hcmr_app.mapreduce.job import load_job
from hcmr_app.planning.sampling import profile_start, profile_whole
from hcmr_app.settings import settings_from

SPEEDS = settings_from({"map_bytes_per_s": 25e6, "reduce_bytes_per_s": 250e6})


def lines_of(texts, format="text"):
    lines = Lines(format)
    lines.append("in.txt", ["\n".join(texts).encode()])
    return lines


@contextmanager
def first_stage(job):
    with load_job(job, {}) as loaded:
        yield loaded, loaded.stages[0]


@pytest.mark.parametrize("profile", [profile_start, profile_whole])
def test_a_sort_sends_its_input_and_its_speeds_are_measured(profile):
    lines = lines_of((f"{number:099}" for number in range(10_000)), "bytes")
    with load_job("sort", {}) as job:
        found = profile(job, lines, settings_from(), 7)
    assert found.intermediate_bytes == pytest.approx(1e6, rel=0.01)
    assert found.map_bytes_per_s > 1 < found.reduce_bytes_per_s


@pytest.mark.parametrize("vocabulary", [1000, 100_000])
def test_a_small_sample_foresees_what_a_combiner_leaves(vocabulary):
    weights = 1 / np.arange(1, vocabulary + 1)  # Zipf's law
    words = random.Random(0).choices(range(vocabulary), weights, k=300_000)
    lines = lines_of(" ".join(f"w{n}" for n in words[at : at + 10]) for at in range(0, 300_000, 10))
    with first_stage("wordcount") as (job, stage):
        found = profile_start(job, lines, SPEEDS, 7)
        for chunks in 7, 70:
            values = stage.map_chunk(next(lines.split([1 / chunks] * chunks)), [1 / 7] * 7)
            real_bytes = chunks * sum(map(len, values))
            assert 0.7 < found.stages[0].intermediate_bytes(chunks) / real_bytes < 1.4
    assert 0 < found.sample_s < 0.01 * lines.size_bytes / 25e6


def test_a_gradient_is_as_large_from_any_chunk():
    stage = Stage(map_batch=lambda _, rows: [(0, rows.sum(axis=0))], partition=lambda key, n: 0)
    with first_stage(stage) as (job, _):
        found = profile_start(job, Rows(np.ones((100, 1000)), []), SPEEDS, 7)
    assert found.stages[0].intermediate_bytes(20) == pytest.approx(20 * 8000, rel=0.02)
    assert not found.follows_shares
