import gzip
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from hcmr_app import BadInput
from hcmr_app.inputs.files import find_inputs
from hcmr_app.inputs.formats import open_reader, read_dataset
from hcmr_app.settings import Settings

ROWS = [[1.5, -2, 1000], [0.25, 4, 6]]


def read(inputs, format="rows", **settings):
    found = find_inputs(inputs)
    return read_dataset(found, format, open_reader(found, format, Settings(**settings))).rows


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        "1.5,-2,1e3\n.25,4,6",
        "\ufeffa,b,c\r\n1.5, -2, 1000\r\n\r\n0.25, 4, 6\r\n,,\r\n",
        "a;b, in m;c\n1,5;-2;1000\n0,25;4;6\n",
        "sep=;\n1,500;-2;1000;\n0,250;4;6;\n",
        '"a\n(kg)","b","c"\n"1,5","-2","1000"\n"0,25",4,6\n',
        "# from savetxt\n 1.5e+00  -2 1000\n0.25 4 6\n",
        "1,5 -2 1000\n0,25 4 6\n",
        "first one\tb\tc\n1,5\t-2\t1000\n0,25\t4\t6\n",
        ",a,b,c\nx,1.5,-2,1000\ny,0.25,4,6\n",
        ",0,1,2\n0,1.5,-2,1000\n1,0.25,4,6\n",
        "a,b,c\n1.5,-2,1000\na,b,c\n0.25,4,6\n",
        npy(np.asfortranarray(ROWS, ">f4")),
    ],
    ids=range(12),
)
def test_rows_read_alike_however_saved(write, content):
    assert read(write("rows", content)).tolist() == ROWS


@given(
    arrays(float, (3, 2), elements=st.floats(allow_nan=False, allow_infinity=False)),
    st.sampled_from(",;\t "),
)
def test_what_numpy_writes_is_read_exactly(tmp_path_factory, rows, separator):
    np.savetxt(path := tmp_path_factory.getbasetemp() / "rows.csv", rows, delimiter=separator)
    np.testing.assert_array_equal(read(path), rows, strict=True)


def test_files_and_arrays_are_joined_and_keep_their_type(write):
    packed = write("a.npy.gz", gzip.compress(npy(ROWS)))
    assert read([packed, write("b.csv", "a,b,c\n"), np.array(ROWS)]).tolist() == 2 * ROWS
    assert read(ROWS).tolist() == ROWS
    assert read(np.ones((2, 1), np.complex64)).dtype == np.complex64
    assert read(write("one.csv", "mass in kg\n1.5\n2\n")).tolist() == [[1.5], [2]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1,2,3\n4,5\n", "line 2 is a row of 2, where the first line has 3"),
        ("a,b\n1,5,2,5\n", "line 2 is a row of 4"),
        ("a,b\n1,2\n3,four\n", "line 3 has 'four' in column 2"),
        ("1,2\n3,NaN\n", "line 2 has 'NaN' in column 2"),
        ("nan,inf\n3,4\n", "line 1 has 'nan'"),
        ("1,2\n,4\n", "line 2 has '' in column 1"),
        ("1,2\n,\n3,4\n", "line 2 has ''"),
        ("id,2020\n1,2\n", "line 1 has 'id'.*heading=true"),
        ("0,1,2\n0.5,1,2\n", "line 1 counts from 0.*heading=true"),
        ("1,5;2\n1.200;3\n", "two ways"),
        ("1,500;2\n7;3\n", "line 1 has 1,500, which may mean thousands"),
        ("a,b\n", "holds no rows"),
        (npy(np.arange(3)), r"shape \(3,\)"),
        (npy([[1, 2], [3, np.nan]]), "row 1 has NaN"),
        (npy([[None]]), "Cannot read"),
        (npy(ROWS)[:-3], "Cannot read"),
    ],
    ids=range(16),
)
def test_flawed_files_are_refused_by_row(write, content, message):
    with pytest.raises(BadInput, match=message):
        read(write("rows", content))


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([[1, 2], [3]], "row 1 has a length of 1"),
        ([[1, 2], [3, "four"]], "row 1 has 'four'"),
        (np.ones((2, 2, 2)), "two dimensions"),
        ((np.ones((2, 2)), np.ones(2)), "array 2 has the shape.*column_stack"),
        ((np.ones((2, 2)), np.ones((2, 3))), "array 2 has rows of 3"),
        (np.ma.masked_equal([[1, 2], [3, 0]], 0), "row 1 has .* no value in column 1"),
    ],
    ids=range(6),
)
def test_flawed_arrays_are_refused_by_row(inputs, message):
    with pytest.raises(BadInput, match=message):
        read(inputs)


def test_settings_settle_the_heading_and_skip_bad_rows(write):
    path = write("a.csv", "0,1\n0.5,2\nx,3\n4\n5,6\n")
    assert read(path, heading=True, max_bad_records=2).tolist() == [[0.5, 2], [5, 6]]
    assert len(read(path, heading=False, max_bad_records=2)) == 3


def test_other_headings_other_formats_and_too_many_rows_are_refused(write):
    with pytest.raises(BadInput, match="has the heading b, a"):
        read([write("1.csv", "a,b\n1,2\n"), write("2.csv", "b,a\n1,2\n")])
    with pytest.raises(BadInput, match='input_format = "rows"'):
        read(np.ones((2, 2)), "text")
    with pytest.raises(BadInput, match="exceeds the limit"):
        read(np.ones((100, 100)), max_input_bytes=50_000)
