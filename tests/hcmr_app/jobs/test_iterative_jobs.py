"""The iterative jobs against scikit-learn and NetworkX, whatever befalls the run."""

import signal
import subprocess
import sys

import networkx
import numpy as np
import pytest
from distributed import LocalCluster
from sklearn import datasets
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from hcmr_app import BadInput
from hcmr_app.cli import build_app
from hcmr_app.runtime.stage_run import StageRun

CLUSTER = {"scheme": "packed", "speeds": [2, 1, 1], "redundancy": 2}
KILLED_IN_STAGE_5 = """
import os, signal, hcmr_app
from hcmr_app.resuming.checkpoint import Checkpoint

def save_output(self, stage, function, data, save=Checkpoint.save_output):
    save(self, stage, function, data)
    if stage == 5:
        os.kill(os.getpid(), signal.SIGKILL)

Checkpoint.save_output = save_output
hcmr_app.run(*{run!r}, radio="wired", processes=1, **{settings!r})
"""


@pytest.fixture(scope="module")
def dask_address():
    with LocalCluster(1, host="127.0.0.1", dashboard_address=None, threads_per_worker=1) as cluster:
        yield cluster.scheduler_address


@pytest.fixture(params=["a node fails", "killed and resumed", "on Dask"])
def eventful(request, wired, tmp_path, monkeypatch):
    def run(job, path, **params):
        run, settings = (job, str(path), str(tmp_path / "out")), {"params": params, **CLUSTER}
        if request.param == "on Dask":
            return wired(*run, dask=request.getfixturevalue("dask_address"), **settings)
        if request.param == "killed and resumed":
            script = KILLED_IN_STAGE_5.format(run=run, settings=settings)
            assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
            result = wired(*run, resume=True, **settings)
            assert result.report["resumed"]
            return result

        def finish(self, finish=StageRun.finish):
            if self.number == 5:
                self.coordinator.kill({1})
            finish(self)

        monkeypatch.setattr(StageRun, "finish", finish)
        result = wired(*run, **settings)
        assert {event["stage"] for event in result.report["events"]} == {5}
        return result

    return run


def saved(tmp_path, *columns):
    np.save(path := tmp_path / "rows.npy", np.column_stack(columns))
    return path


def values(result):
    return np.array([value for _, value in result.pairs()])


def assert_fits(result, x, y, alpha=1.0):
    expected = LogisticRegression(alpha=alpha, solver="newton-cholesky", tol=1e-10).fit(x, y)
    model, scales = values(result), x.std(axis=0)
    assert [label for label, _ in result.pairs()] == list(expected.classes_[-len(model) :])
    np.testing.assert_allclose(model[:, :-1] * scales, expected.coef_ * scales, atol=2e-3)
    np.testing.assert_allclose(model[:, -1], expected.intercept_, atol=2e-3)
    penalty = alpha * np.square(expected.coef_).sum() / (2 * len(x))
    loss = log_loss(y, expected.predict_proba(x)) + penalty
    assert result.report["job_metrics"]["loss"][-1] == pytest.approx(loss, rel=1e-6)


def test_kmeans(eventful, tmp_path):
    x = datasets.load_iris().data
    result = eventful("kmeans", saved(tmp_path, x), start=x[::50].tolist())
    expected = KMeans(3, init=x[::50], n_init=1, tol=0).fit(x)
    np.testing.assert_allclose(values(result), expected.cluster_centers_)
    losses = result.report["job_metrics"]["loss"]
    assert (len(losses), losses[-1]) == (expected.n_iter_, pytest.approx(expected.inertia_))
    assert result.report["placed_bytes"] == 0


def test_logistic_regression(eventful, tmp_path):
    x, y = datasets.load_breast_cancer(return_X_y=True)
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    result = eventful("logistic-regression", saved(tmp_path, x, 2 * y - 1), alpha=100)
    assert_fits(result, x, 2 * y - 1, alpha=100)
    assert result.report["placed_bytes"] == 0


def test_pagerank(eventful, tmp_path):
    graph = networkx.gnm_random_graph(60, 150, seed=1, directed=True)
    networkx.write_edgelist(graph, path := tmp_path / "links.txt", data=False)
    graph = networkx.read_edgelist(path, create_using=networkx.DiGraph)
    result = eventful("pagerank", path, damping=0.3)
    expected = networkx.pagerank(graph, alpha=0.3, tol=1e-12)
    assert dict(result.pairs()) == pytest.approx(expected, abs=1e-6)


def test_an_iteration_of_pagerank_moves_only_ranks(wired, tmp_path):
    graph = networkx.gnm_random_graph(2000, 10_000, seed=1, directed=True)
    networkx.write_edgelist(graph, path := tmp_path / "links.txt", data=False)
    report = wired("pagerank", path, params={"iterations": 4}, **CLUSTER).report
    for stage in report["stages"][4:-1]:
        assert stage["placed_bytes"] == 0
        assert stage["delivered_bytes"] < 8 * 2000 < stage["shared_bytes"] < 10 * 2000
    assert report["stage_count"] == 7


def test_three_classes_in_their_own_units_from_an_array(wired):
    x, y = datasets.load_iris(return_X_y=True)
    assert_fits(wired("logistic-regression", np.column_stack([x, y]), **CLUSTER), x, y)


def test_kmeans_draws_its_start_from_the_seed_and_keeps_an_empty_cluster(wired):
    rows = np.array([[0], [2], [200], [250]], np.uint8)
    for seed in range(3):
        result = wired("kmeans", rows, params={"clusters": 2, "seed": seed}, **CLUSTER)
        assert sorted(values(result).flat) == [1, 225]
    result = wired("kmeans", rows, params={"start": "[[0], [-99], [300]]"}, **CLUSTER)
    assert values(result).tolist() == [[1], [-99], [225]]


@pytest.mark.parametrize(
    ("job", "rows", "params", "message"),
    [
        ("kmeans", [[1], [2]], {}, "1 to 2 clusters"),
        ("kmeans", [[1], [2]], {"start": [[1, 2]]}, "1 centres, each of 1 numbers"),
        ("kmeans", [[1j], [2]], {"clusters": 1}, "real numbers"),
        ("logistic-regression", [[1, 0.5], [2, 1]], {}, "whole number, the label"),
        ("logistic-regression", [[1, 3], [2, 3]], {}, "Every label is 3"),
    ],
)
def test_what_cannot_be_learnt_is_refused(wired, job, rows, params, message):
    with pytest.raises(BadInput, match=message):
        wired(job, rows, params=params, **CLUSTER)


def test_generated_rows_have_two_classes_whose_means_are_two_apart(tmp_path):
    command = ["generate", str(path := tmp_path / "rows.npy"), "--megabytes=0.4", "--columns=5"]
    build_app()(command, standalone_mode=False)
    rows = np.load(path)
    one, other = (rows[rows[:, -1] == label, :-1].mean(axis=0) for label in (0, 1))
    assert (rows.shape, np.linalg.norm(one - other)) == ((10_000, 5), pytest.approx(2, abs=0.1))
