"""The pages, in a real browser."""

import json
import os
import re
import select
import shutil
import socket
import subprocess
from itertools import count

import numpy as np
import pytest

import hcmr_app
from hcmr_app.experiments.reports.folder import write_report
from hcmr_app.experiments.reports.run import Mark, marks
from hcmr_app.experiments.reports.run_plots import timeline
from hcmr_app.generate import write_sort_records
from phy.errors import BadInput, RunFailed

PATIENCE_S = 180
AWKWARD = "<script>alert(1)<img src=x> =1+1 $\\bad{$ 雪"
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --remote-debugging-pipe"
)


class Browser:
    """Chromium's DevTools protocol, which it speaks on descriptors 3 and 4."""

    def __init__(self, channel):
        self._channel, self._unread, self._ids, self._events = channel, b"", count(1), []
        self._session = {}
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Network", "Log", "Runtime"):
            self.call(f"{domain}.enable")

    def call(self, method, **params):
        message = {"id": next(self._ids), "method": method, "params": params, **self._session}
        self._channel.sendall(json.dumps(message).encode() + b"\0")
        while (reply := self._receive()).get("id") != message["id"]:
            pass
        return reply["result"]

    def evaluate(self, expression):
        return self.call("Runtime.evaluate", expression=expression, returnByValue=True)["result"][
            "value"
        ]

    def open(self, page):
        """Give the addresses that a page asked for, and all that it put on the console."""
        self._events.clear()
        self.call("Page.navigate", url=page.as_uri())
        while not self.evaluate(
            f"document.readyState == 'complete' && document.URL == '{page.as_uri()}'"
        ):
            self._receive()
        asked = [e["request"]["url"] for e in self._seen("Network.requestWillBeSent")]
        console = self._seen(
            "Log.entryAdded", "Runtime.exceptionThrown", "Runtime.consoleAPICalled"
        )
        return [url for url in asked if url != page.as_uri() and url[:5] != "data:"], console

    def _seen(self, *methods):
        return [event["params"] for event in self._events if event.get("method") in methods]

    def _receive(self):
        while b"\0" not in self._unread:
            assert select.select([self._channel], [], [], PATIENCE_S)[0], "Chromium is silent"
            received = self._channel.recv(1 << 20)
            assert received, "Chromium has ended"
            self._unread += received
        message, _, self._unread = self._unread.partition(b"\0")
        self._events.append(json.loads(message))
        return self._events[-1]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on the PATH")
    flags = [*FLAGS.split(), f"--user-data-dir={tmp_path_factory.mktemp('profile')}"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    ours, theirs = socket.socketpair()
    command = ["sh", "-c", 'exec "$@" 3<&0 4<&0 </dev/null >/dev/null 2>&1', "sh", chromium, *flags]
    with subprocess.Popen(command, stdin=theirs), ours:  # it ends when the channel closes
        theirs.close()
        yield Browser(ours)


def check_page(browser, page, pictures):
    assert browser.open(page) == ([], [])
    assert browser.evaluate("document.scripts.length") == 0
    assert (
        browser.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True] * pictures
    )
    assert browser.evaluate("document.documentElement.scrollWidth <= innerWidth")
    return browser.evaluate("document.body.innerText")


def test_the_browser_would_notice_a_request_or_an_error(browser, tmp_path):
    (tmp_path / "bad.html").write_text("<img src=absent.png><script>oops()</script>")
    requests, console = browser.open(tmp_path / "bad.html")
    assert requests == [(tmp_path / "absent.png").as_uri()]
    assert "oops" in str(console)


def test_a_runs_page_shows_the_run_and_fetches_nothing(browser, tmp_path):
    records = write_sort_records(tmp_path / AWKWARD, 100_000)
    report = hcmr_app.run("sort", records, tmp_path / "out").report
    text = check_page(browser, write_report(tmp_path / "out")[0], pictures=4)
    assert AWKWARD in text
    for heading in (
        "Who mapped what",
        "Link SNR",
        "Constellations",
        "Null depth",
        "Phase tracking",
    ):
        assert heading in text
    assert f"{report['measurements']['link_snr_db'][0][1]:.1f}" in text
    for name in ("Null depth", "Cancellation depth"):
        median_db, worst_db = re.search(rf"{name} \(dB\)\t(\S+)\t(\S+)", text).groups()
        assert float(worst_db) < float(median_db)

    def marked(selector):
        return browser.evaluate(f"document.querySelectorAll('{selector}').length")

    assert marked("#placement .maps") == 18 * 4
    assert marked("#timeline g") == report["slot_count"] >= 45
    assert marked("#timeline .cancels") >= 45 * 4 and marked("#timeline .nulled") >= 9 * 4


def test_a_sweeps_page_keeps_users_text_as_text(browser, sweep, tmp_path):
    write_sort_records(tmp_path / AWKWARD, 2000)
    write_sort_records(tmp_path / "=1+1", 2000)
    sweep(f"""
        title = '</title>{AWKWARD}'
        seeds = 2
        settings = {{ radio = "wired", job = "grep" }}
        [grid]
        input = ['{AWKWARD}', "=1+1"]
        params.pattern = ['<b>(', '$x^$']
        scheme = ["uncoded", "hcmr"]
    """)
    text = check_page(browser, write_report(tmp_path / "out")[0], pictures=3)
    assert browser.evaluate("document.title") == f"</title>{AWKWARD}"
    assert f"{AWKWARD}\t<b>(" in text and "Failed points: 8" in text


def test_a_runs_page_names_the_rooms_changes_its_waveform_and_its_code(tmp_path):
    records = write_sort_records(tmp_path / "records.txt", 20_000)
    scheme = tmp_path / "mine.py"
    scheme.write_text("def place(shares):\n    yield {1, 2}, 1\n")
    room = {"preset": "office", "channel": {"doppler_hz": 5}, "link": {"fft_size": 128}}
    cluster = {"k1": 2, "gamma1": 1, "k2": 1, "gamma2": 0}
    report = hcmr_app.run(
        "sort", records, tmp_path / "out", scheme=scheme, **room, **cluster
    ).report
    page = write_report(tmp_path / "out")[0].read_text("utf-8")
    assert "office with doppler_hz = 5, 30 dB" in page and "<dd>128 / " in page
    assert f"mine.py ({report['parts']['scheme']['digest'][:12]})" in page
    assert report["versions"]["source"] in page and ">plan<" in page


def test_a_users_scheme_is_set_against_uncoded_on_its_own_chunks(write, tmp_path):
    """It maps each record three times, where the cluster asks for four."""
    ring = "for n in range(7): yield {(n + step) % 7 + 1 for step in range(3)}, Fraction(1, 7)"
    scheme = write("ring.py", f"from fractions import Fraction\ndef place(shares):\n    {ring}")
    records = write_sort_records(tmp_path / "records.txt", 5000)
    hcmr_app.run("sort", records, tmp_path / "out", scheme=scheme, radio="wired")
    assert "against 4/7 for uncoded" in write_report(tmp_path / "out")[0].read_text("utf-8")


@pytest.mark.parametrize(
    ("size_bytes", "settings", "words"),
    [
        (0, {}, "No intermediate bytes"),
        (5000, {"gamma1": 1, "gamma2": 1}, "No intermediate bytes"),
        (5000, {"radio": "wired", "fail": ["2@shuffle"]}, "Node 2 went silent during shuffle"),
    ],
)
def test_unusual_runs_have_pages(tmp_path, size_bytes, settings, words):
    records = write_sort_records(tmp_path / "records.txt", size_bytes)
    hcmr_app.run("sort", records, tmp_path / "out", **settings)
    assert words in write_report(tmp_path / "out")[0].read_text("utf-8")


def test_each_listeners_roles_follow_from_the_streams():
    first = {"senders": [1, 2], "wanted_by": [4], "nulled": [5]}
    second = {"senders": [1], "wanted_by": [5], "nulled": []}
    assert marks({"streams": [first, second]}) == [
        Mark(1, sends=True, cancels=False, nulled=False),
        Mark(2, sends=True, cancels=False, nulled=False),
        Mark(4, sends=False, cancels=True, nulled=False),
        Mark(5, sends=False, cancels=False, nulled=True),
    ]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("notes.txt", "", "no finished run and no sweep"),
        ("report.json", "{", "damaged"),
        ("report.json", '{"format": 1}', "missing required field"),
        ("sweep.json", '{"format": 2}', "newer release"),
    ],
)
def test_other_folders_are_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(BadInput, match=message):
        write_report(tmp_path)


def test_a_sweeps_page_says_how_much_our_fallback_sent(sweep, tmp_path, read_csv):
    """At 0 dB, few of the slots of `packed` have a rate."""
    sweep('settings = { megabytes = 0.01, scheme = "packed" }\ngrid.snr = [0, 30]')
    weak, _ = read_csv(tmp_path / "out/results.csv")
    share = int(weak["rescheduled_bytes"]) / int(weak["delivered_bytes"])
    assert f"it sent {share:.0%} for SNR 0 dB." in write_report(tmp_path / "out")[0].read_text(
        "utf-8"
    )


@pytest.mark.parametrize(
    ("name", "limit_bytes"),
    [("points.jsonl", 2500), ("report.html", 20_000)],
)
def test_a_full_disk_is_named_and_leaves_no_file_cut(sweep, tmp_path, write, name, limit_bytes):
    resource = pytest.importorskip("resource")
    write("a.txt", "red\nfox\n" * 9)
    text = 'settings = { radio = "wired", input = "a.txt" }\ngrid.functions = { from = 7, to = 13 }'
    sweep(text, out="roomy")  # so that no library has a cache left to write
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit_bytes, limits[1]))
    try:
        with pytest.raises(RunFailed, match=f"Cannot write .*{name}: File too large"):
            sweep(text)
            write_report(tmp_path / "out")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    left = [path.read_bytes() for path in (tmp_path / "out").iterdir()]
    assert left and all(len(content) < limit_bytes for content in left)
    assert sweep(text).succeeded == 7


def shortfall(tmp_path, job, path, **settings):
    """Give the cause and the factor that a page names, and the reports of hcmr and uncoded."""
    coded = hcmr_app.run(job, path, tmp_path / "out", **settings).report
    page = write_report(tmp_path / "out")[0].read_text("utf-8")
    cause, factor = re.search(
        r"falls short of that most through (.*): about (\S+) times", page
    ).groups()
    return cause, float(factor), coded, hcmr_app.run(job, path, scheme="uncoded", **settings).report


def test_a_combiner_is_named_when_it_costs_most_of_the_gain(write, tmp_path):
    words = np.random.default_rng(0).zipf(1.3, 200_000) % 5000
    text = write("words.txt", "".join(f"word{word}\n" for word in words))
    link = {"control_rate_bps": 1e10, "control_overhead_s": 0}
    cause, factor, coded, uncoded = shortfall(tmp_path, "wordcount", text, radio="wired", link=link)
    assert cause.startswith("the combiner")
    assert factor == pytest.approx(
        coded["intermediate_bytes"] / uncoded["intermediate_bytes"], rel=0.3
    )


@pytest.mark.parametrize("antennas", [1, 2])
def test_low_rates_are_named_in_a_noisy_room(tmp_path, antennas):
    records = write_sort_records(tmp_path / "records.txt", 400_000)
    cause, factor, coded, uncoded = shortfall(tmp_path, "sort", records, snr=14, antennas=antennas)
    payloads_s = [report["airtime_parts_s"]["payload"] for report in (coded, uncoded)]
    assert "rates" in cause and factor == pytest.approx(4 * payloads_s[0] / payloads_s[1], rel=0.3)


def test_the_page_has_a_row_for_each_stage(write, tmp_path):
    graph = write("graph.txt", "".join(f"{n} {n * n % 31}\n" for n in range(31)))
    options = {"radio": "wired", "params": {"iterations": 3}}
    stages = hcmr_app.run("pagerank", graph, tmp_path / "out", **options).report["stages"]
    page = write_report(tmp_path / "out")[0].read_text("utf-8")
    rows = re.search(r'id="stages">(.*?)</table>', page, re.DOTALL)[1].split("<tr>")[2:]
    assert len(rows) == len(stages) > 2
    for row, stage in zip(rows, stages, strict=True):
        assert f"<td>{stage['delivered_bytes']:,}</td>" in row


def test_the_timeline_has_a_lane_for_each_node_and_ends_with_the_job(tmp_path):
    records = write_sort_records(tmp_path / "records.txt", 50_000)
    speeds = {"map_bytes_per_s": 1e6, "reduce_bytes_per_s": 1e7}
    report = hcmr_app.run("sort", records, radio="wired", waves=3, **speeds).report
    drawing = timeline(report)
    axes = drawing.panels[0].axes
    names = [tick.get_text() for tick in axes.get_yticklabels()]
    boxes = [path.get_extents() for bars in axes.collections for path in bars.get_paths()]
    lanes = {name: [b for b in boxes if b.y0 < lane < b.y1] for lane, name in enumerate(names)}
    assert max(box.x1 for box in boxes) == pytest.approx(1e3 * report["total_time_s"]["total"])
    assert all(min(box.x0 for box in lanes[f"node {node}"]) == 0 for node in range(1, 8))
    mapped_ms = sum(box.width for box in lanes["node 1"] if box.x0 < 2 / 3 * 50 - 1)
    assert mapped_ms == pytest.approx(2 / 3 * 50, rel=0.05)
    assert min(box.x0 for box in lanes["air"]) < mapped_ms and {"map", "shuffle"} < {*drawing.keys}
