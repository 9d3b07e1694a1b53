"""Data that stays, shared results and recorded numbers, with no nodes and no air."""

import pickle
from functools import partial

import numpy as np
import pytest

from hcmr_app import RunFailed, Stage
from hcmr_app.inputs.datasets import Rows
from hcmr_app.mapreduce.job import load_job
from hcmr_app.mapreduce.shared import Shared
from hcmr_app.values.codec import encode_pairs

ROWS = np.arange(60.0).reshape(20, 3)


class Bench:
    """Runs a job as the nodes would, and logs what it was asked."""

    def __init__(self, job, **params):
        self.input, self.shared = Rows(ROWS, [ROWS.shape]), Shared()
        self.calls, self.recorded = [], []
        with load_job(job, params) as loaded:
            outcome = loaded.execute(self.input, [0.5, 0.5], self.run_stage, self.recorded.append)
        self.pairs = outcome.stage.read(outcome.outputs)

    def run_stage(self, stage, dataset, stays=False):
        self.calls.append((stage, dataset, stays))
        chunks = dataset.split([0.2, 0.3, 0.5])
        mapped = [stage.map_chunk(chunk, [0.5, 0.5], self.shared) for chunk in chunks]
        outputs = [stage.reduce_function(part, self.shared) for part in zip(*mapped, strict=True)]
        if stage.share:
            self.shared = pickle.loads(pickle.dumps(Shared(outputs)))
        return outputs


def total(numbers, rows):
    yield "sum", rows.sum(axis=0)


def add_on(key, sums, shared):
    yield key, shared.get(key, 0) + sum(sums)


def test_a_source_is_the_same_dataset_each_time_and_does_not_travel_with_its_stage():
    def stages(data):
        kept = yield Stage(lambda number, row: [(int(number), float(row[0]))])
        yield Stage()
        yield Stage(source=kept)
        yield Stage(map_batch=total, source=data)
        yield Stage(source=kept)

    bench = Bench(stages)
    sent, datasets, stays = zip(*bench.calls, strict=True)
    assert stays == (False, False, True, True, True)
    assert datasets[0] is datasets[3] is bench.input
    assert datasets[2] is datasets[4]
    assert all(stage.source is None for stage in sent)
    assert bench.pairs == list(enumerate(ROWS[:, 0]))


def test_functions_get_the_latest_shared_output_and_the_job_records_numbers():
    def stages(data):
        for share in (True, False, True, True):
            pairs = yield Stage(map_batch=total, reduce=add_on, source=data, share=share)
            data.record(first=pairs[0][1][0], diverged=np.inf)

    first = ROWS[:, 0].sum()
    assert Bench(stages).recorded == [{"first": n * first, "diverged": None} for n in (1, 2, 2, 3)]


def test_an_argument_named_shared_stays_the_jobs_own_if_the_job_gives_it_a_value():
    def own(key, sums, shared):
        yield key, shared

    def with_default(key, sums, shared=5):
        yield key, shared

    def reduced(reduce, **params):
        return Bench(Stage(map_batch=total, reduce=reduce), **params).pairs[0][1]

    assert reduced(own, shared=3) == 3
    assert reduced(partial(own, shared=4)) == 4
    assert reduced(with_default) == 5
    assert reduced(lambda key, shared: [(key, len(shared))]) == 3


def test_shared_arrays_and_rows_cannot_be_changed():
    shared = Shared([encode_pairs([("w", (np.ones(3),))])])
    rows = next(Rows(ROWS, []).split([1.0])).records()[1]
    for array in (shared["w"][0], rows):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


def test_other_sources_and_records_are_refused():
    with pytest.raises(RunFailed, match="source must be"):
        Bench(lambda data: [Stage(source=[(1, 2)])])
    with pytest.raises(RunFailed, match="loss is 'low'"):
        Bench(lambda data: data.record(loss="low"))


@pytest.mark.parametrize("count", [0, 3, 1000])
def test_every_row_reaches_one_chunk_in_proportion(count):
    rows, shares = np.arange(count)[:, None], np.array([0.1, 0.25, 0.25, 0.4])
    chunks = list(Rows(rows, []).split(shares))
    assert sorted(number for chunk in chunks for number in chunk.numbers) == list(range(count))
    assert all((chunk.rows[:, 0] == chunk.numbers).all() for chunk in chunks)
    assert [len(chunk.rows) for chunk in chunks] == pytest.approx(shares * count, abs=1)


def test_a_change_to_a_shared_list_is_refused():
    def in_place(key, sums, shared):
        model = shared.get(key, [np.zeros(3), np.float32("nan")])
        model[0] = model[0] + sum(sums)
        yield key, model

    def stages(data, reduce):
        return [Stage(map_batch=total, reduce=reduce, source=data, share=True)] * 2

    def on_a_copy(key, sums, shared):
        return in_place(key, sums, {key: list(model) for key, model in shared.items()})

    assert Bench(partial(stages, reduce=on_a_copy)).pairs[0][1][0][0] == 2 * ROWS[:, 0].sum()
    with pytest.raises(RunFailed, match=r"changed shared\['sum'\]"):
        Bench(partial(stages, reduce=in_place))


def test_a_key_is_shared_once_and_may_be_a_list():
    with pytest.raises(RunFailed, match="shares 3 values for the key 'sum'"):
        Bench(Stage(map_batch=total, share=True))
    shared = Shared([encode_pairs([([2], "b")]), encode_pairs([([1], "a")])])
    assert list(shared.items()) == [([1], "a"), ([2], "b")]
