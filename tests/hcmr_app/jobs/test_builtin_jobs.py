"""Each built-in job against an independent reference."""

import os
import random
import subprocess
from collections import Counter

import networkx
import numpy as np
import pytest
from scipy import sparse
from scipy.io import mmread, mmwrite

from hcmr_app import BadInput
from hcmr_app.generate import write_sort_records
from mac.schemes import SCHEME_NAMES


def tool(*command):
    return subprocess.run(command, env=os.environ | {"LC_ALL": "C"}, capture_output=True).stdout


def joined(result):
    return b"".join(part.read_bytes() for part in result.parts)


def test_wordcount_writes_sorted_parts(prose, counts, wired, tmp_path):
    result = wired("wordcount", [prose], tmp_path / "out")
    parts = [part.read_text("utf-8").splitlines() for part in result.parts]
    rows = [[line.split("\t") for line in part] for part in parts]
    assert all(part == sorted(part) for part in rows)
    assert sorted((word, int(n)) for part in rows for word, n in part) == counts


@pytest.mark.parametrize("scheme", SCHEME_NAMES)
@pytest.mark.parametrize("functions", [7, 10])
def test_every_scheme_counts_alike(wired, prose, counts, scheme, functions):
    assert wired("wordcount", prose, scheme=scheme, functions=functions).pairs() == counts


@pytest.mark.parametrize(
    "text", ["", "\n", "one line", "same " * 5000, "x" * 3_000_000 + " y"], ids=len
)
@pytest.mark.parametrize("job", ["wordcount", "sort"])
def test_extreme_inputs(wired, write, tmp_path, job, text):
    result = wired(job, write("in.txt", text), tmp_path / "out")
    assert len(result.parts) == 7
    if job == "sort":
        assert joined(result) == tool("sort", tmp_path / "in.txt")
    else:
        assert dict(result.pairs()) == Counter(text.split())


def test_sort_takes_any_bytes(wired, write, tmp_path):
    noise = random.Random(0).randbytes(200_000)
    files = (
        write("a", b"\xef\xbb\xbfz\r\n\n\na\na\tb\na\0" + noise + b"no end"),
        write("b", b"\r\nq"),
    )
    assert joined(wired("sort", files, tmp_path / "out", functions=9)) == tool("sort", *files)


@pytest.mark.parametrize("order", ["random", "sorted", "repeated"])
def test_sort_is_even_and_sends_just_its_lines(wired, tmp_path, order):
    path = write_sort_records(tmp_path / "in.txt", 3_000_000)
    lines = path.read_bytes().splitlines(keepends=True)
    if order != "random":
        path.write_bytes(b"".join(sorted(lines) if order == "sorted" else lines[:3] * 10_000))
    result = wired("sort", path, tmp_path / "out")
    assert joined(result) == tool("sort", path)
    np.testing.assert_allclose([p.stat().st_size for p in result.parts], 3e6 / 7, rtol=0.02)
    assert result.report["intermediate_bytes"] == 3_000_000
    assert result.report["delivered_bytes"] == pytest.approx(3e6 * 3 / 7, rel=0.02)
    slack = 0.02 if order == "sorted" else 0.12  # 240 random lines a value vary by 6 %
    assert result.report["measured_load"] == pytest.approx(3 / 28, rel=slack)


def test_sort_records_depend_on_the_seed_alone(tmp_path):
    a, b, c = (write_sort_records(tmp_path / str(i), 1050, s) for i, s in enumerate([1, 1, 2]))
    assert a.read_bytes() == b.read_bytes() != c.read_bytes()
    assert [len(line) for line in a.read_bytes().splitlines(keepends=True)] == [100] * 10
    with pytest.raises(BadInput, match="exists already"):
        write_sort_records(a, 100)


def test_grep(prose, wired):
    result = wired("grep", prose, params={"pattern": "ABC|de+A", "ignore-case": "true"})
    found = "".join(f"{number}:{line}\n" for (_, number), line in result.pairs())
    assert found.encode() == tool("grep", "-niE", "ABC|de+A", prose) != b""


def test_inverted_index(wired, write):
    a, b = str(write("a.txt", "x y\ny\n")), str(write("b.txt", "y z"))
    assert wired("inverted-index", [b, a]).pairs() == [("x", [a]), ("y", [a, b]), ("z", [b])]


def test_url_frequency(shared, wired):
    log = shared / "samples/nasa_http_1995_no_hosts.log"
    urls = tool("awk", "-F", '"', '{ print substr($2, index($2, " ") + 1) }', log)
    assert dict(wired("url-frequency", log).pairs()) == Counter(urls.decode().splitlines())


def test_reverse_links(shared, wired):
    path = shared / "samples/lanl_routes.edgelist"
    graph = networkx.read_weighted_edgelist(path, create_using=networkx.DiGraph)
    expected = {page: sorted(sources) for page, sources in graph.pred.items() if sources}
    assert dict(wired("reverse-links", path).pairs()) == expected


def assert_ranks(result, graph, **options):
    expected = networkx.pagerank(graph, tol=1e-13, max_iter=1000, **options)
    ranks = dict(result.pairs())
    assert ranks.keys() == expected.keys()
    assert sum(abs(ranks[page] - expected[page]) for page in ranks) < 1e-5


def test_pagerank_of_real_routes(shared, wired):
    path = shared / "samples/lanl_routes.edgelist"
    graph = networkx.read_weighted_edgelist(path, create_using=networkx.DiGraph)
    assert_ranks(wired("pagerank", path, scheme="packed"), graph, weight=None)


@pytest.mark.parametrize("undirected", [False, True])
def test_weighted_pagerank_with_loops_repeats_and_dead_ends(wired, write, undirected):
    path = write("g.txt", "a b 2\na c 1\nb a 3\nc c 1\nc d 5\na b 1\ne a 0\n")
    kind = networkx.MultiGraph if undirected else networkx.MultiDiGraph
    params = {"weighted": True, "undirected": undirected, "damping": 0.5}
    result = wired("pagerank", path, scheme="packed", params=params)
    assert_ranks(result, networkx.read_weighted_edgelist(path, create_using=kind), alpha=0.5)


@pytest.mark.parametrize("params", [{"iterations": 1}, {"weighted": True, "undirected": True}])
def test_pagerank_is_alike_in_every_scheme(wired, write, params):
    draw = random.Random(0)
    edges = ((draw.randrange(300), int(draw.paretovariate(0.4)), draw.random()) for _ in range(999))
    path = write("g.txt", "".join(" ".join(map(str, edge)) + "\n" for edge in edges))
    params = params | {"damping": 0.3}
    one, other = (
        wired("pagerank", path, params=params, **cluster).pairs()
        for cluster in ({"scheme": "mr"}, {"functions": 9, "fail": "2@shuffle"})
    )
    assert one == other


def test_a_vanishing_weight_does_not_make_a_page_unlinked(wired, write):
    path = write("g.txt", "a b 1e-300\na c 1e300\nc a 1\n")
    result = wired("pagerank", path, params={"weighted": True, "iterations": 3})
    assert sum(rank for _, rank in result.pairs()) == pytest.approx(1)


def test_a_negative_weight_is_refused(wired, write):
    with pytest.raises(BadInput, match="from b to c has a negative weight, -2"):
        wired("pagerank", write("g.txt", "a b 1\nb c -2\n"), params={"weighted": True})


def test_pagerank_stops_at_its_iterations(wired, write):
    result = wired("pagerank", write("g.txt", "a b\n"), params={"iterations": 1, "damping": 0.5})
    assert result.pairs() == [("a", 0.375), ("b", 0.625)]
    assert wired("pagerank", write("empty.txt", "")).pairs() == []


def multiply(wired, a, b, out, form):
    result = wired("spmm", [a, b], out, params={"form": form})
    expected = mmread(a, spmatrix=False) @ mmread(b, spmatrix=False)
    product = mmread(out / "product.mtx", spmatrix=False)
    assert product.shape == expected.shape
    assert abs(product - expected).max() <= 1e-13 * abs(expected).max()
    return result.report["delivered_bytes"]


def test_the_forms_of_spmm_agree_and_naive_sends_most(wired, tmp_path):
    mmwrite(path := tmp_path / "a.mtx", sparse.random(70, 70, 0.06, random_state=0))
    sent = {f: multiply(wired, path, path, tmp_path / f, f) for f in ("naive", "outer", "rows")}
    assert sent["naive"] > 10 * max(sent["outer"], sent["rows"])


@pytest.mark.parametrize(("name", "form"), [("jagmesh7", "outer"), ("cryg2500", "rows")])
def test_spmm_of_larger_and_symmetric_pattern_files(shared, wired, tmp_path, name, form):
    path = shared / f"samples/{name}.mtx"
    assert multiply(wired, path, path, tmp_path, form) > 0


@pytest.mark.parametrize("form", ["naive", "outer", "rows"])
def test_spmm_of_oblong_and_complex_matrices(wired, write, tmp_path, form):
    banner = "%%MatrixMarket matrix coordinate"
    a = write("a.mtx", f"{banner} integer general\n2 3 3\n1 1 2\n1 3 -1\n2 2 4\n")
    b = write("b.mtx", f"{banner} complex general\n3 4 3\n1 4 1 2\n3 4 0 1\n3 1 5 0\n")
    multiply(wired, a, b, tmp_path / "out", form)
    with pytest.raises(BadInput, match="given 3×4 and 2×3"):
        wired("spmm", [b, a])


def test_naive_spmm_refuses_what_it_cannot_hold(wired, tmp_path):
    mmwrite(path := tmp_path / "a.mtx", sparse.identity(4000))
    with pytest.raises(BadInput, match=r"32,000,000 pairs.*form=rows"):
        wired("spmm", [path, path], params={"form": "naive"})
