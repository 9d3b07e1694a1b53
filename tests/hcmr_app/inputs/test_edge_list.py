import csv
import io
import re
from pathlib import Path

import networkx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hcmr_app import BadInput
from hcmr_app.inputs.edges.parse import parse_edges
from hcmr_app.inputs.remarks import Remarks

CASES = Path(__file__).parents[2] / "stored/cases/edges"


def parse(text, heading=None, name="g.txt", remarks=None):
    edges = parse_edges(name, text, heading, remarks or Remarks())
    return [(source, *link) for source, link in edges]


def links(result):
    return sorted(f"{source}>{target}" for target, sources in result.pairs() for source in sources)


@pytest.mark.parametrize(
    ("name", "edges"),
    [
        ("heading_reversed.csv", "bob>ann bob>cat"),
        ("gephi.csv", "1>2 2>3"),
        ("label_column.csv", "1>2 2>3"),
        ("joined_csv.csv", "1>2 2>3 3>1"),
        ("hashtags.csv", "#python>#rust #rust>go go>#python"),
        ("hash-node.txt", "#radio>bob ann>#radio bob>ann"),
        ("space_decimal_comma.txt", "A>B B>C C>A"),
        ("comma-attributes.csv", "elm>oak oak>ash"),
        ("quoted_newline.csv", "bakery>cafe cafe>mill mill>bakery"),
        ("graph.mtx", "1>2 2>3 3>1"),
    ],
)
def test_stored_cases(wired, name, edges):
    assert links(wired("reverse-links", CASES / name)) == edges.split()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("other_heading.csv", "line 1 looks like a heading.*heading=true"),
        ("adjacency.txt", "adjacency list"),
        ("thousands_points.csv", "line 2 has 1,5, and line 4 has 1.200"),
        ("urls_comma.txt", "by commas or by spaces"),
        ("tsv_empty_target.tsv", "line 1 is not an edge"),
    ],
)
def test_stored_cases_that_are_refused(wired, name, message):
    with pytest.raises(BadInput, match=message):
        wired("reverse-links", CASES / name)


def test_the_heading_setting_settles_the_first_row(wired):
    path, edges = CASES / "other_heading.csv", ["ann>bob", "bob>cat", "cat>ann"]
    assert links(wired("reverse-links", path, heading=True)) == edges
    assert links(wired("reverse-links", path, heading=False)) == [*edges, "follower>followed"]


def test_the_weight_is_found_by_its_name(wired):
    graph = networkx.DiGraph([("1", "2", {"weight": 9}), ("1", "3", {"weight": 1})])
    result = wired("pagerank", CASES / "weight_4th.csv", params={"weighted": True})
    assert dict(result.pairs()) == pytest.approx(networkx.pagerank(graph), abs=1e-5)


@pytest.mark.parametrize(
    "text",
    [
        "1 2 0.5\n2 3\n",
        "# SNAP\n% KONECT\n\n1\t2\t0.5\t1200000\n2\t3",
        "#FromNodeId ToNodeId\n#a comment\n  1   2 .5  # a note\n2\t3\n",
        "1\t2\t0.5\n2 3\n",
        'from;to;weight;note\n1;2;0,5;"a\n\n# b\n4;5"\n2;3;1,000;5" pipe\n',
        "Source,Target,Weight\n1,2,0.5\n2,3,\n,,\n",
        '"from";"to";"km"\n"1";"2";"0.5"\n"2";"3"\n',
        "1;2;0,5\n2;3;1\n",
        "sep=;\n// made today\n# source;target;weight\n1;2;0,5\n2;3;1\n",
        "1, 2.0, 0.5\n2, 3.0\n",
        "1,2,0.5,1 May\n2,3,1,2 May\n",
        "1 2 {'colour': 'red', 'weight': np.float64(0.5)}\n2 3 {}\n",
        '1,2,"{""kind"": ""a, b"", ""weight"": 0.5}"\n2,3,{}\n',
        ",weight,target,source\n0,0.5,2,1\n1,1,3,2\n",
        "Id\tFrom Node\tTo Node\tDate\tEdge weight\n7\t1\t2\t\t0.5\n8\t2\t3\t\t1\n",
        "src,dst,w\n1,2,0.5\n\ufeffdst,src,timestamp\n3,2,1700000000\n",
    ],
)
def test_edge_lists_read_alike_however_saved(text):
    assert parse(text) == [("1", "2", 0.5), ("2", "3", 1.0)]


@pytest.mark.parametrize(
    ("text", "edge"),
    [
        ("New York,San José", ("New York", "San José")),
        ("Salt Lake City,Reno", ("Salt Lake City", "Reno")),
        ("a b\tc, d", ("a b", "c, d")),
        ("Smith, J;Doe, A", ("Smith, J", "Doe, A")),
        ('"a # b" "#c"', ("a # b", "#c")),
        ("/a?x=1,2 /b#top\n/c /d", ("/a?x=1,2", "/b#top")),
        ("007 7", ("007", "7")),
        ("source a\na target", ("source", "a")),
    ],
)
def test_names_stay_as_written(text, edge):
    assert parse(text)[0] == (*edge, 1.0)


@pytest.mark.parametrize(
    "text",
    [
        "1 2 3 1700000000\n2 3 1 1700000005\n3 1 2 1700000009\n",
        "1 2 3\n1 3\n3 1 2\n",
        "1 2 1\n2 3 1\n3 1 1\n",
        "1 2 5\n2 3 4\n3 1 9\n",
    ],
)
def test_whole_weights_and_times_are_no_adjacency_list(text):
    assert len(parse(text)) == 3


def test_an_edge_that_resembles_a_heading_is_kept_after_a_real_one():
    assert parse("source,target\nnode1,node2\n") == [("node1", "node2", 1.0)]
    assert parse("0,1\n1,2\n0,1\n", heading=True) == [("1", "2", 1.0), ("0", "1", 1.0)]


NAMES = st.text('ab ,;#%"é\n', min_size=1, max_size=5).map("n{}n".format)


@given(st.lists(st.tuples(NAMES, NAMES, st.floats(0, 9)), min_size=1), st.sampled_from(",;\t"))
def test_what_the_csv_module_writes_is_read(edges, separator):
    edges = [edge for edge in edges if not re.search(r"\s#\s", "".join(edge[:2]))]
    csv.writer(file := io.StringIO(), delimiter=separator).writerows(
        [("source", "target", "weight"), *edges]
    )
    assert parse(file.getvalue(), name="g.csv") == edges


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 2\n3\n", "line 2 is not an edge"),
        ("1 2 heavy\n", "line 1 is not an edge"),
        ("1;2;1,500\n2;3;1\n3;4\n", "line 1 has 1,500, which may mean thousands"),
        ("1;2;950\n2;3;1.200\n", "line 2 has 1.200, which may mean thousands"),
        ("1\t2\t0.25\n2\t3\t1,5\n", "two ways: line 2 has 1,5, and line 1 has 0.25"),
        ('s,t,note\n1,2,"open\n2,3,\n', "line 2 has a double quote that is not closed"),
        ('from,to,note\n1,2,"a\nb"\n3\n', "line 4 is not an edge"),
        ("1 2 3\n2 4\n3 1 4\n", "adjacency list"),
        ("1,2,3,4\n2,1,3,4\n3,1,2,4\n4,1,2,3\n", "adjacency list"),
        ("1 2 3\n2 3 1\n3 1 2\n", "adjacency list"),
        ("citing cited\n1 2\n3 4\n", "line 1 looks like a heading"),
        ("citing,cited,year\n1,2,3\n", "line 1 is not an edge.*heading=true"),
        ("source target\nsource a\na target\n", "line 1 looks like a heading, but names nodes"),
        ('"from" "to"\n"1" 5 7\n', "line 2 is not an edge"),
        ("source,from,to\nweb,1,2\n", "line 1 is not an edge"),
        ("1,2 3,4\n", "by commas or by spaces"),
        ("Ann Lee\t17\n", "by tabs or by spaces"),
        ("New York,Reno\nSan Jose,\nLas Vegas,Reno\n", "by commas or by spaces"),
        ("tag,user\n#ai,bob\n#ml,ann\n", "line 2 could be a comment or an edge"),
        ("1 -> 2\n", "no arrow"),
        ("(1, 2)\n(2, 3)\n", "no arrow or brackets"),
        ("1 2 3 4\n2 3\n3 1 2\n", "adjacency list"),
        ("0,1,1,0\n1,0,0,0\n1,0,0,1\n0,0,1,0\n", "adjacency list or matrix"),
        ("4 5\n1 2\n2 3\n3 4\n4 1\n1 3\n", "line 1 could count the nodes and edges"),
        ("4 4 3\n1 2 1\n2 3 1\n3 1 1\n", "line 1 could count the nodes and edges"),
        ("# made today\n# target,source\n1,2\n", "line 2 is a comment, but names the columns"),
        ("0,1\nann,bob\nbob,ann\n", "line 1 looks like a heading"),
        (":START_ID,:END_ID\n1,2\n", "line 1 looks like a heading"),
        ("citing,cited\n1,2\nciting,cited\n2,3\n", "line 1 looks like a heading"),
        ("nodeA nodeB\nnodeB nodeC\n", "line 1 looks like a heading, but names nodes"),
        ("node1,node2\nnode3,node4\n", "line 1 looks like a heading, but names nodes"),
    ],
)
def test_doubtful_edges_are_refused(text, message):
    with pytest.raises(BadInput, match=message):
        parse(text)


@pytest.mark.parametrize(
    ("text", "count", "note"),
    [
        ("1 2\n#2 3\n", 1, "line 2 was taken for a comment"),
        ("a #b\n#b a\n", 2, "line 2 was taken for an edge"),
        ("a b\nc d\n", 2, "line 1 was taken for an edge"),
        ("from,to,km\n1,2,3\n", 1, "the column km gave weights"),
        ("a,flat # 4\n", 1, "what follows # was taken for a comment"),
    ],
)
def test_close_calls_are_noted(text, count, note):
    assert len(parse(text, remarks=(remarks := Remarks()))) == count
    assert note in remarks.notes()[0]


def test_bad_edges_may_be_skipped(wired, write):
    path = write("g.csv", b"1,2\n3,\n\xff,4\n2,5\n")
    result = wired("reverse-links", path, max_bad_records=2)
    assert (links(result), result.report["bad_records"]) == (["1>2", "2>5"], 2)


def test_a_matrix_with_no_banner_is_no_edge_list(wired, write):
    with pytest.raises(BadInput, match="Missing banner"):
        wired("reverse-links", write("g.mtx", "5 5 2\n1 2\n2 3\n"))


def test_a_symmetric_matrix_gives_both_directions(wired, write):
    text = "%MatrixMarket matrix coordinate real symmetric\n3 3 1\n2 1 0.5\n"
    assert links(wired("reverse-links", write("g.txt", text))) == ["1>2", "2>1"]
