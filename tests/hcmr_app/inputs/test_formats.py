import pytest

from hcmr_app import BadInput
from hcmr_app.inputs.edge_list import parse_edges
from hcmr_app.inputs.matrix_market import parse_rows
from hcmr_app.inputs.web_log import Request, parse_requests


@pytest.mark.parametrize(
    "text",
    [
        "1 2 0.5\n2 3\n",
        "# SNAP\n% KONECT\n\n1\t2\t0.5\t1200000\n2\t3",
        "  1   2 .5  # a note\n2\t3\n",
        "Source,Target,Weight\n1,2,0.5\n2,3,\n,,\n",
        '"from";"to"\n"1";"2";"0.5"\n"2";"3"\n',
        "1, 2.0, 0.5\n2, 3.0\n",
        "1 2 {'colour': 'red', 'weight': 0.5}\n2 3 {}\n",
    ],
)
def test_edge_lists_read_alike_however_saved(text):
    assert parse_edges("g", text) == [("1", ("2", 0.5)), ("2", ("3", 1.0))]


@pytest.mark.parametrize(
    ("text", "edge"),
    [
        ("New York,San José", ("New York", "San José")),
        ("Salt Lake City,Reno", ("Salt Lake City", "Reno")),
        ("a b\tc, d", ("a b", "c, d")),
        ("/a?x=1,2 /b#top\n/c /d", ("/a?x=1,2", "/b#top")),
        ("007 7", ("007", "7")),
    ],
)
def test_names_stay_as_written(text, edge):
    assert parse_edges("g", text)[0] == (edge[0], (edge[1], 1.0))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 2\n3\n", "line 2 is not an edge"),
        ("1 2 heavy\n", "line 1 is not an edge"),
        ("1;2;0,5\n", "line 1 is not an edge"),
        ("citing cited\n1 2\n2 3\n", "line 1 looks like a heading"),
    ],
)
def test_doubtful_edges_are_refused(text, message):
    with pytest.raises(BadInput, match=message):
        parse_edges("g", text)


def matrix(field, entry):
    return f"%%MatrixMarket matrix coordinate {field} general\n% d+\n2 2 1\n{entry}".encode()


@pytest.mark.parametrize("entry", ["2 1 150\n", "2 1 1.5D+02", " 2\t1  +.15e3 ", "\n2 1 150.\n\n"])
def test_matrix_entries_read_alike_however_written(entry):
    assert parse_rows("m", matrix("real", entry)) == ([(2, ((1, 150.0),))], (2, 2))


def test_a_dense_matrix_is_read_by_columns():
    text = b"%%MatrixMarket matrix array integer general\n2 2\n1\n0\n3\n4\n"
    assert parse_rows("m", text)[0] == [(1, ((1, 1), (2, 3))), (2, ((2, 4),))]


@pytest.mark.parametrize(
    ("field", "entry"),
    [("real", "1 1 1,5"), ("real", "1 1 2 3"), ("integer", "1 1 1.5"), ("real", "3 1 1")],
)
def test_entries_that_would_be_misread_are_refused(field, entry):
    with pytest.raises(BadInput, match=r"m is not valid Matrix Market: [lL]ine 4"):
        parse_rows("m", matrix(field, entry))


def test_common_and_combined_logs():
    lines = [
        '10.0.0.1 - ann [01/Jul/1995:04:00:01 +0000] "GET /a b HTTP/1.0" 200 -',
        "",
        r'::1 - - [t] "POST /q\"x HTTP/1.1" 404 12 "/from" "Agent \"1\" 200 5"',
        'h - - [t] "-" 408 0',
    ]
    keys, requests = parse_requests([("log", number) for number in range(1, 5)], lines)
    assert [number for _, number in keys] == [1, 3, 4]
    assert requests == [
        Request("10.0.0.1", "01/Jul/1995:04:00:01 +0000", "GET", "/a b", 200, None, None),
        Request("::1", "t", "POST", r"/q\"x", 404, 12, "/from"),
        Request("h", "t", "-", "", 408, 0, None),
    ]


def test_a_line_that_is_no_request_is_named():
    with pytest.raises(BadInput, match="log, line 9 is not in Common"):
        parse_requests([("log", 9)], ["hello"])
