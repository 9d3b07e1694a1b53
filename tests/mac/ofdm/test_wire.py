import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mac.ofdm import wire
from mac.ofdm.messages import Ask, Burst, Probe, Survey
from mac.slots import Piece, Slot, Stream

numbers = st.integers(0, 2**40)
spans = st.tuples(st.integers(0, 3) | numbers, numbers).map(lambda two: (two[0], sum(two)))


def tuples_of(items, least=0):
    return st.lists(items, min_size=least, max_size=3).map(tuple)


def node_sets(count):
    return st.sets(st.integers(1, count), max_size=5).map(lambda nodes: tuple(sorted(nodes)))


@given(st.data(), st.sampled_from([7, 21, 300]))
def test_bursts_and_surveys_arrive_as_they_were(data, count):
    nodes, node = node_sets(count), st.integers(1, count)
    pieces = tuples_of(st.builds(Piece, numbers, node, tuples_of(spans)), 1)
    slots = data.draw(
        tuples_of(st.builds(Slot, tuples_of(st.builds(Stream, nodes, pieces, nodes), 1)))
    )
    bursts = [Burst(300, (27,) * len(s.streams), first) for s in slots for first in (s, None)]
    assert list(wire.read_bursts(wire.write_bursts(bursts, count))) == bursts

    asks = tuples_of(st.builds(Ask, node, nodes, st.booleans(), st.just(1024)))
    probes = tuples_of(st.builds(Probe, nodes, nodes), 1)
    survey = data.draw(st.builds(Survey, probes, asks, numbers, numbers, st.booleans()))
    assert wire.read_survey(wire.write_survey(survey, count)) == survey


@given(st.lists(st.lists(st.booleans(), min_size=1), min_size=1))
def test_losses_arrive_as_they_were(lost):
    flags = np.concatenate(lost)
    message = wire.write_losses([np.array(burst) for burst in lost])
    assert np.array_equal(wire.read_losses(message, len(flags)), flags)
    assert bool(message) == flags.any()


def test_a_slot_of_the_paper_takes_25_bytes():
    streams = (
        Stream((node,), tuple(Piece(9 * to, to, ((0, 9000),)) for to in (node + 1, node + 2)))
        for node in (1, 4)
    )
    assert len(wire.write_bursts([Burst(40, (20, 21), Slot(tuple(streams)))], 7)) == 25
