import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mac.ofdm.protocol import messages
from mac.ofdm.protocol.messages import Burst, CsiRequest, Probe, Round, Rules, Sounding
from mac.ofdm.protocol.superframe import FIRST, decode, encode
from mac.schemes.forecast import HighSnr
from mac.slots import Piece, Slot, Stream
from phy.precoding.feedback import MODES
from tests.mac.harness import placed, values_of

RULES = Rules(1, (1, 2, 1, 3) + (1,) * 296, 40, 3000, (128, 12, 14))
numbers = st.integers(0, 5) | st.integers(0, 2**40)
spans = st.tuples(numbers, numbers).map(lambda two: (two[0], sum(two) + 1))
node = st.integers(1, 300)
nodes = st.sets(node, min_size=1, max_size=3).map(lambda some: tuple(sorted(some)))


def tuples_of(items, least=1):
    return st.lists(items, min_size=least, max_size=2).map(tuple)


streams = st.builds(
    Stream, nodes, tuples_of(st.builds(Piece, numbers, node, tuples_of(spans))), nodes
)
requests = st.builds(CsiRequest, node, nodes, st.booleans(), numbers)
soundings = st.builds(
    Sounding,
    tuples_of(st.builds(Probe, nodes, nodes)),
    tuples_of(requests),
    st.binary(),
    st.booleans(),
)


@given(st.lists(st.tuples(tuples_of(st.builds(Slot, tuples_of(streams))), soundings), max_size=3))
def test_superframes_arrive_as_they_were(commands):
    read, rng = FIRST, np.random.default_rng(0)
    for slots, sounding in commands:
        bursts = [
            Burst(300, (1,) * len(s.streams), (27,) * len(s.streams), first)
            for s in slots
            for first in (s, None)
        ]
        csi = {
            (2, to): bytes(rng.integers(-999, 999, 2 * RULES.antennas[to - 1] * 2 * MODES))
            for to in (1, len(slots) + 2)
        }
        rounds = [Round(tuple(bursts[:1])), Round(tuple(bursts[1:]), sounding)]
        read = decode(read, *encode(read, RULES, rounds, csi))
        assert [segment.burst for one in read.rounds for segment in one.segments] == bursts
        assert read.rounds[1].sounding == sounding
        assert csi.items() <= read.csi.items()


@given(st.lists(st.lists(st.booleans(), min_size=1), min_size=1))
def test_losses_arrive_as_they_were(lost):
    flags = np.concatenate(lost)
    runs = messages.runs_of([np.array(burst) for burst in lost])
    assert np.array_equal(messages.losses_of(runs, len(flags)), flags)
    assert bool(runs) == flags.any()


def test_the_papers_slots_take_few_bytes_and_fewer_when_they_come_again():
    placement, rng, read, sizes = placed("hcmr"), np.random.default_rng(0), FIRST, []
    for wave in range(2):
        values = values_of(placement, lambda chunk: int(rng.integers(5000, 6000)))
        values = {number + 1000 * wave: value for number, value in values.items()}
        slots = placement.scheme.schedule(values, HighSnr())
        bursts = tuple(
            Burst(9, (1,) * len(slot.streams), (20,) * len(slot.streams), slot) for slot in slots
        )
        message = encode(read, RULES, [Round(bursts)], {})
        read = decode(read, *message)
        sizes.append(len(message[0]) / len(slots))
    assert sizes[0] < 18 and sizes[1] < 0.6 * sizes[0]
