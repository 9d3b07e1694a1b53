import os
import signal
import threading
import time
from collections import Counter
from contextlib import suppress
from multiprocessing.managers import BaseManager
from pathlib import Path
from unittest.mock import patch

import dask
import pytest
from distributed import Client, LocalCluster

import hcmr_app
from hcmr_app import BadInput, RunFailed, Stage
from hcmr_app.runtime.nodes.dask import DaskNetwork
from hcmr_app.runtime.stage_run import StageRun
from phy.radio.scenario import draw_scenario
from phy.radio.settings import channel_settings
from phy.radio.sim.medium import SimMedium


@pytest.fixture(scope="module")
def cluster():
    """Three processes, each with a hash seed of its own."""
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        # The environment, where an earlier cluster leaves a fixed seed, overrides Dask's setting.
        patch.dict(os.environ, PYTHONHASHSEED="random"),
        dask.config.set({"distributed.nanny.pre-spawn-environ.PYTHONHASHSEED": "random"}),
        LocalCluster(n_workers=3, **options) as cluster,
    ):
        yield cluster


@pytest.fixture
def on_dask(cluster):
    cluster.wait_for_workers(3, timeout=120)
    return {"dask": cluster.scheduler_address, "straggler_grace_s": 600}


@pytest.fixture
def client(cluster):
    with Client(cluster, set_as_default=False) as client:
        yield client


@pytest.mark.parametrize("radio", ["wired", "sim"])
def test_actors_equal_one_process(on_dask, prose, counts, radio):
    here, there = (hcmr_app.run("wordcount", prose, radio=radio, **o) for o in ({}, on_dask))
    assert there.pairs() == counts
    assert there.report["airtime_parts_s"] == pytest.approx(here.report["airtime_parts_s"])


def test_a_wave_is_shuffled_while_the_next_is_mapped(on_dask, wired, prose, tmp_path, monkeypatch):
    """No node can finish its second wave until bytes of the first have been delivered."""
    sign = tmp_path / "delivered"

    def lines(keys, values):
        mark = tmp_path / f"{os.getpid()}"
        with suppress(FileExistsError):
            mark.mkdir()
            return [(line, 1) for line in values]
        while not sign.exists():
            time.sleep(0.01)
        return [(line, 1) for line in values]

    monkeypatch.setattr(StageRun, "_delivered", lambda *progress: sign.touch())
    options = {"scheme": "mr", "speeds": "1,1,1", "redundancy": 1, "waves": 2}
    speeds = {"map_bytes_per_s": 1e6, "reduce_bytes_per_s": 1e6}
    assert len(wired(Stage(map_batch=lines), prose, **options, **speeds, **on_dask).pairs()) == 600


def test_the_input_is_sent_to_the_workers_once(on_dask, wired, prose, monkeypatch):
    deliver, chunks = DaskNetwork._deliver, []

    def spy(network, node, method, arguments):
        chunks.extend(arguments[2:3] * (method == "map"))
        return deliver(network, node, method, arguments)

    def job(data):
        for source in (None, data, data):
            yield Stage(
                lambda key, line, shared: [("n", 1 + shared.get("n", 0))],
                lambda key, values: [(key, sum(values))],
                source=source,
                share=True,
            )

    monkeypatch.setattr(DaskNetwork, "_deliver", spy)
    assert wired(job, prose, scheme="mr", **on_dask).pairs() == [("n", 600 * (1 + 600 * 601))]
    assert [chunk is not None for chunk in chunks] == [True] * 7 + [False] * 14


def test_a_map_over_a_set_agrees_across_hash_seeds(on_dask, client, wired, prose):
    assert len(set(client.run(hash, "word").values())) == 3

    def neighbours(key, line):
        words = set(line.split())
        return ((word[0], dict.fromkeys(words, 0.1)) for word in words)

    stage = Stage(neighbours, lambda letter, found: [(letter, len(found))])
    lines = prose.read_text("utf-8").splitlines()
    expected = Counter(word[0] for line in lines for word in set(line.split()))
    assert dict(wired(stage, prose, **on_dask).pairs()) == expected


def test_users_parts_run_on_the_workers(on_dask, prose, counts, users_parts, tmp_path):
    here, there = (hcmr_app.run("wordcount", prose, **users_parts, **o) for o in ({}, on_dask))
    assert there.pairs() == counts
    assert there.report["parts"] == here.report["parts"]
    assert str(tmp_path / "parts/late_helper.py") in there.report["code"]
    # The example's nodes draw their noise from one generator, in any order, so losses differ.
    here_s, there_s = (run.report["airtime_parts_s"]["payload"] for run in (here, there))
    assert there_s == pytest.approx(here_s, rel=0.15)


DEVICES = """
import os
from multiprocessing.managers import BaseManager

from phy.radio.medium import MediumRadio

blocks = False


def open_radio(node, settings):
    BaseManager.register("air")
    lab = BaseManager(ADDRESS, b"lab")
    lab.connect()
    radio = MediumRadio(lab.air(), node)
    radio.host = os.getpid
    return radio


def describe(medium, ask):
    return {"hosts": sorted(ask("host").values())}
"""


def test_a_users_devices_are_opened_on_the_workers(on_dask, client, prose, counts, write):
    class Lab(BaseManager):
        pass

    air = SimMedium(draw_scenario(channel_settings(), 3, 0))
    Lab.register("air", lambda: air)
    server = Lab(("127.0.0.1", 0), b"lab").get_server()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    radio = write("devices.py", DEVICES.replace("ADDRESS", repr(server.address)))
    three = {"speeds": [1] * 3, "redundancy": 2}
    result = hcmr_app.run("wordcount", prose, radio=radio, **three, **on_dask)
    assert result.pairs() == counts
    assert result.report["radio_details"]["hosts"] == sorted(client.run(os.getpid).values())


def test_hash_is_mended_in_a_partition_and_refused_elsewhere(on_dask, wired, prose, counts):
    job = Path(__file__).parents[3] / "stored/cases/jobs/hash_partition.py"
    assert wired(job, prose, scheme="mr", **on_dask).pairs() == counts
    with pytest.raises(BadInput, match=r"calls hash\(\), which differs"):
        wired(Stage(lambda key, line: [(hash(line), 1)]), prose, scheme="mr", **on_dask)


def test_a_late_helper_outlives_a_failed_node_but_not_its_run(on_dask, wired, job_file, write):
    job = job_file("""
        def map(key, line):
            return [(number, 1) for number in range(50)]

        def reduce(key, ones):
            from factor import FACTOR
            yield key, FACTOR
    """)
    for factor in (2, 3):
        write("factor.py", f"FACTOR = {factor}")
        result = wired(job, write("in.txt", "a"), fail=["1@map", "2@map", "3@map"], **on_dask)
        assert result.pairs() == [(number, factor) for number in range(50)]


@pytest.mark.parametrize("module", ["shop.prices", "used_before"])
def test_an_edited_module_is_read_afresh(on_dask, client, wired, job_file, write, module):
    """The one has no `__init__.py`, and other work on the cluster has imported the other."""
    job = job_file(f"""
        def map(key, line):
            {"from shop import prices" if "." in module else "import used_before as prices"}
            yield "bill", prices.EACH

        def reduce(key, values):
            yield key, sum(values)
    """)

    def other_work():
        import sys

        sys.path.append(str(job.parent))
        __import__("used_before")

    for price in (1, 100):
        write(f"{module.replace('.', '/')}.py", f"EACH = {price}")
        if module == "used_before":
            client.run(other_work)
        assert wired(job, write("in.txt", "a\nb\n"), **on_dask).pairs() == [("bill", 2 * price)]


def test_nodes_run_on_the_workers_named(on_dask, client, wired, prose):
    process = client.run(os.getpid)
    first, second, _ = process
    stage = Stage(reduce=lambda key, values: [(os.getpid(), None)])
    result = wired(stage, prose, dask_workers=[first] * 6 + [second], **on_dask)
    assert {key for key, _ in result.pairs()} == {process[first], process[second]}
    with pytest.raises(BadInput, match="a worker for each of the 7 nodes"):
        wired(stage, prose, dask_workers=[first], **on_dask)


def test_errors_reach_the_user(on_dask, wired, prose):
    with pytest.raises(RunFailed, match=r"(?s)ZeroDivisionError.*test_dask\.py.*The record was"):
        wired(Stage(lambda key, line: 1 / 0), prose, **on_dask)
    lock = threading.Lock()
    with pytest.raises(BadInput, match="cannot be sent to Dask workers"):
        wired(Stage(lambda key, line: [(key, lock.locked())]), prose, **on_dask)


def test_a_worker_that_dies_in_the_map(on_dask, client, wired, prose):
    victim = max(client.run(os.getpid).items())[1]  # it has nodes 3 and 6

    def deadly(key, line):
        if os.getpid() == victim:
            os.kill(victim, signal.SIGKILL)
        yield "lines", 1

    result = wired(Stage(deadly, lambda key, ones: [(key, sum(ones))]), prose, **on_dask)
    assert result.pairs() == [("lines", 600)]
    assert [(e["node"], e["phase"]) for e in result.report["failures"]] == [(3, "map"), (6, "map")]


@pytest.mark.parametrize("how", [signal.SIGSTOP, signal.SIGKILL], ids=["frozen", "killed"])
def test_losing_the_leads_worker_in_the_shuffle(on_dask, client, prose, counts, monkeypatch, how):
    victim = min(client.run(os.getpid).items())[1]  # it has nodes 1, 4 and 7
    delivered, signals = StageRun._delivered, [how]

    def strike(run, *progress):
        if signals:
            os.kill(victim, signals.pop())
        delivered(run, *progress)

    monkeypatch.setattr(StageRun, "_delivered", strike)
    try:
        liveness_s = 4 if how == signal.SIGSTOP else 600
        result = hcmr_app.run("wordcount", prose, liveness_s=liveness_s, **on_dask)
    finally:
        if how == signal.SIGSTOP:
            os.kill(victim, signal.SIGCONT)
    assert result.pairs() == counts
    assert {event["node"] for event in result.report["failures"]} >= {1, 4, 7}
