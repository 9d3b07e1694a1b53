import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mac.sharing import Sharing
from mac.wired.link import WiredLink
from phy.errors import RunFailed
from tests.mac.harness import Bench, placed

SIZES = {1: 1000, 2: 0, 3: 2500, 7: 1}  # by origin, which is also the value's id


def share(link=WiredLink, silent_after=None):
    """Give the bench, the values that were lost, and the live nodes that lack each other one."""
    bench = Bench(placed("packed"), {}, link)
    bench.silent_after = silent_after or {}
    data = {node: random.Random(node).randbytes(size) for node, size in SIZES.items()}
    for node in data:
        bench.stations[node].store.hold(node, data[node])
    lost = Sharing(bench.control, bench.planning, {node: node for node in data}).run(0.0)
    wrong = {
        (value, node)
        for value in data.keys() - lost
        for node in bench.control.alive
        if bytes(bench.stations[node].store.bytes_of(value)) != data[value]
    }
    return bench, lost, wrong


def test_each_byte_goes_once_to_all_six_listeners():
    bench, lost, wrong = share()
    assert (lost, wrong, bench.link.sent_bytes) == (set(), set(), sum(SIZES.values()))
    assert {len(stream.wanted_by) for slot in bench.link.timeline for stream in slot.shape} == {6}


def test_only_what_some_listener_lost_is_repaired():
    class Lossy(WiredLink):
        def send(self, slots, on_delivered, attempt=0, *options):
            def acknowledge(piece):
                lost = {4: (100, 300), 5: (200, 400)}.get(piece.to) if not attempt else None
                for span in [(0, lost[0]), (lost[1], piece.size)] if lost else [(0, piece.size)]:
                    on_delivered(piece.cut(*span))

            return super().send(slots, acknowledge, attempt)

    bench, _, wrong = share(Lossy)
    assert (wrong, bench.link.sent_bytes) == (set(), sum(SIZES.values()) + 2 * 300)


def cut_off(dead):
    class Partial(WiredLink):
        def rates(self, shapes):
            found = zip(super().rates(shapes), shapes, strict=True)
            return [rates * self.serves(shape) for rates, shape in found]

        def serves(self, shape):
            return not any((s.senders[0], to) in dead for s in shape for to in s.wanted_by)

        def dead_links(self):
            return sorted(dead)

        def send(self, slots, *options):
            super().send([slot for slot in slots if self.serves(slot.shape)], *options)
            return [slot for slot in slots if not self.serves(slot.shape)]

    return Partial


def test_a_node_that_has_a_value_passes_it_over_a_dead_link():
    _, lost, wrong = share(cut_off({(3, 6)}))
    assert (lost, wrong) == (set(), set())


def test_a_node_that_hears_nobody_is_named():
    with pytest.raises(RunFailed, match="Dead links: 1->6, 2->6"):
        share(cut_off({(sender, 6) for sender in range(1, 8)}))


def test_a_damaged_copy_is_sent_again():
    class Damaging(WiredLink):
        def send(self, slots, on_delivered, attempt=0, *options):
            super().send(slots, on_delivered, attempt)
            if not attempt:
                self.control.network.stations[5].store.arriving[3][9] ^= 1
            return []

    bench, _, wrong = share(Damaging)
    assert (wrong, bench.link.sent_bytes) == (set(), sum(SIZES.values()) + SIZES[3])


@given(st.dictionaries(st.integers(1, 7), st.integers(0, 8), max_size=5))
def test_only_a_value_whose_origin_died_can_be_lost(silent_after):
    bench, lost, wrong = share(silent_after=silent_after)
    assert not wrong
    assert not lost & bench.control.alive
