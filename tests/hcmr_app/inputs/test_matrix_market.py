import pytest

from hcmr_app import BadInput
from hcmr_app.inputs.matrix_market import parse_rows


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
