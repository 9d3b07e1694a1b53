from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hcmr_app import BadInput
from hcmr_app.inputs.web_log import Request, bad_lines, parse_requests, parse_urls

CASES = Path(__file__).parents[2] / "stored/cases/text"
GOOD = 'h - - [t] "GET /ok HTTP/1.1" 200 5'


def parse(*lines, parser=parse_requests):
    keys, values = parser([("log", n) for n in range(1, len(lines) + 1)], "\n".join([*lines, ""]))
    return {number: value for (_, number), value in zip(keys, values, strict=True)}


def test_common_and_combined_logs():
    lines = [
        '10.0.0.1 - ann [01/Jul/1995:04:00:01 +0000] "GET /a b HTTP/1.0" 200 -',
        "",
        r'::1 - - [t] "POST /q\"x HTTP/1.1" 404 12 "/from" "Agent \"1\" 200 5"',
        'h - - [t] "-" 408 0',
        f"#{GOOD}",
        '  h - - [t] "GET /"old" HTTP/1.0" - 7 ""  ',
    ]
    assert parse(*lines) == {
        1: Request("10.0.0.1", "01/Jul/1995:04:00:01 +0000", "GET", "/a b", 200, None, None),
        3: Request("::1", "t", "POST", r"/q\"x", 404, 12, "/from"),
        4: Request("h", "t", "-", "", 408, 0, None),
        6: Request("h", "t", "GET", '/"old"', None, 7, ""),
    }
    assert parse(*lines, parser=parse_urls) == {1: "/a b", 3: r"/q\"x", 6: '/"old"'}


@given(*[st.lists(st.sampled_from(["\\", '"', " 200 5", "/a", "] "])).map("".join)] * 2)
def test_whatever_apache_escapes_is_read_whole(url, referrer):
    url, referrer = (text.replace("\\", "\\\\").replace('"', '\\"') for text in (url, referrer))
    line = f'h - - [t] "GET /{url}x{url.strip()}" 404 1 "{referrer}" "agent"'
    assert parse(line) == {1: ("h", "t", "GET", f"/{url}x{url.strip()}", 404, 1, referrer)}
    assert parse(line, parser=parse_urls) == {1: f"/{url}x{url.strip()}"}


def test_a_request_that_ends_in_a_backslash(wired):
    assert wired("url-frequency", CASES / "backslash.log").pairs() == [(r"/a\\", 1)]


def test_a_cut_line_is_refused_or_skipped_and_reported(wired):
    with pytest.raises(BadInput, match=r"cut-line\.log, line 2 is not in Common.*max_bad_records"):
        wired("url-frequency", CASES / "cut-line.log")
    result = wired("url-frequency", CASES / "cut-line.log", max_bad_records=1)
    assert (result.pairs(), result.report["bad_records"]) == ([("/ok", 1)], 1)
    assert "cut-line.log, line 2 was skipped" in result.report["notes"][1]
    with pytest.raises(BadInput, match="now 1"):
        wired("url-frequency", [CASES / "cut-line.log"] * 2, max_bad_records=1)


def test_a_skipped_line_counts_for_nothing_even_if_it_holds_a_request(wired, write):
    path = write("a.log", f"{GOOD}\n{GOOD[7:]}\n{GOOD.replace('- -', '- ' + 2 * chr(34))}\n")
    assert wired("url-frequency", path, max_bad_records=1).pairs() == [("/ok", 2)]


@pytest.mark.parametrize("cut", [8, 16, 30])
def test_a_cut_line_that_runs_into_the_next_is_bad(cut):
    lines = [GOOD[:cut], GOOD, "", GOOD[:cut] + GOOD, "# note", "x"]
    data = bytearray("\n".join(["earlier file", *lines, ""]).encode())
    assert list(bad_lines(data, 13)) == [(1, lines[0]), (4, lines[3]), (6, "x")]
    assert list(parse(*lines)) == [2]
