from functools import partial

import pytest
from msgspec.structs import astuple

from mac.schemes import SCHEME_NAMES
from mac.wired import link
from tests.mac.harness import Bench, placed, values_of


@pytest.mark.parametrize("name", SCHEME_NAMES)
def test_bytes_on_the_wires_match_the_load(name):
    placement = placed(name)
    bench = Bench(placement, values_of(placement, lambda chunk: int(chunk.size * 50_001)))
    assert not bench.run()
    assert not bench.wrong_values()
    assert bench.link.sent_bytes == pytest.approx(placement.load * 7 * 50_001, rel=0.01)
    assert sum(astuple(bench.link.airtime)) == pytest.approx(
        bench.link.sent_bytes * 8 / 100e6
        + bench.control.byte_count * 8 / 24e6
        + bench.control.message_count * 36e-6
    )


def test_singular_draws_are_redrawn():
    placement, redraws = placed("hcmr"), 0
    for seed in range(30):
        values = values_of(placement, lambda chunk: 40)
        bench = Bench(placement, values, partial(link.WiredLink, seed=seed))
        bench.run()
        assert not bench.wrong_values()
        assert bench.shuffle.passes == 1
        redraws += bench.link.redraws
    assert redraws > 0


def test_long_slots_go_out_in_parts(monkeypatch):
    monkeypatch.setattr(link, "BATCH_BYTES", 256)
    placement = placed("hcmr")
    bench = Bench(placement, values_of(placement, lambda chunk: 100 * min(chunk.holders - {1})))
    bench.run()
    assert not bench.wrong_values()
    assert bench.shuffle.passes == 1
    assert max(record.duration_s for record in bench.link.timeline) <= 256 * 8 / 100e6


def test_a_listener_with_the_wrong_side_information_decodes_garbage():
    placement = placed("hcmr")
    bench = Bench(placement, values_of(placement, lambda chunk: 400))
    bench.shuffle.add(bench.routes)
    slots = placement.scheme.schedule(bench.shuffle.values, bench.link)
    known = slots[0].streams[1].pieces[0].value
    bench.stations[2].store.hold(known, bytes(400))
    bench.link.send(slots[:1], lambda piece: None)
    decoded = {
        piece.to: bytes(bench.stations[piece.to].store.arriving[piece.value][:100])
        == bench.data[piece.value][:100]
        for stream in slots[0].streams
        for piece in stream.pieces
    }
    assert decoded == {2: False, 3: True, 5: True, 6: True}


def test_a_wait_moves_the_clock_and_is_not_airtime():
    placement = placed("hcmr")
    bench = Bench(placement, values_of(placement, lambda chunk: 400))
    bench.link.wait_until(2.0)
    bench.run()
    assert bench.link.log[0].start_s == 2.0 < bench.link.timeline[0].start_s
    assert bench.link.now_s == pytest.approx(2.0 + sum(astuple(bench.link.airtime)))
