from hypothesis import given
from hypothesis import strategies as st

from mac.ledger import Ledger
from mac.slots import Piece


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(1, 15))))
def test_ledger_agrees_with_a_set_of_bytes(strikes):
    ledger, missing = Ledger(), set(range(50))
    ledger.open(7, 50)
    for start, size in strikes:
        piece, struck = Piece(7, 1, ((start, start + size),)), set(range(start, start + size))
        assert ledger.strike(piece) == len(struck & missing)
        missing -= struck
        assert [at for span in ledger.spans.get(7, []) for at in range(*span)] == sorted(missing)
        assert (7 in ledger) == bool(missing)
        assert ledger.byte_count() == len(missing)
