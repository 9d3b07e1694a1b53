"""Several antennas a node: layers, diversity, rejection, and one node's power."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mac.ofdm.coordinator import adaptation
from mac.ofdm.protocol.cast import cast_of
from mac.slots import Slot, Stream, StreamShape
from phy.errors import BadInput
from phy.precoding import KNOWS, NULLED, WANTS


def layers(air):
    return [name.count("+") + 1 for name in air.link.timeline[0].rates]


def widest(best_layers, shape, antennas, rates_of, _):
    return best_layers(shape, antennas, rates_of, top_rate=1e-9)


def mean_goodput(bench, slot, seeds=range(3), nodes=7, **options):
    airs = [bench(nodes, seed=seed, **options) for seed in seeds]
    return np.mean([air.goodput([slot(air)]) for air in airs])


@pytest.mark.parametrize("kind", ["unicast", "two_transmitters", "broadcast"])
def test_two_antennas_carry_half_as_much_again_but_not_twice(bench, kind):
    def goodput(antennas):
        return mean_goodput(
            bench, lambda air: getattr(air, kind)(100_000 * antennas), antennas=antennas
        )

    assert 1.45 < goodput(2) / goodput(1) < 2.1


@pytest.mark.parametrize(
    ("antennas", "count"), [([1, 4], 1), ([4, 1], 1), ([2, 3], 2), ([4, 4], 4)]
)
def test_a_strong_link_has_a_layer_for_each_antenna_of_its_poorer_end(bench, antennas, count):
    air = bench(2, antennas=antennas, snr_db=45)
    assert air.send([air.unicast(30_000)])[2] > 0.9
    assert layers(air) == [count]


@pytest.mark.parametrize("room", [{"antenna_correlation": 0.97, "snr_db": 20}, {"snr_db": 2}])
def test_a_correlated_or_weak_link_falls_back_to_one_layer(bench, room, monkeypatch):
    def goodput(antennas):
        return mean_goodput(
            bench, lambda air: air.unicast(20_000), nodes=2, antennas=antennas, **room
        )

    one, two = goodput(1), goodput(2)
    monkeypatch.setattr(adaptation, "best_layers", partial(widest, adaptation.best_layers))
    assert two > 1.05 * max(one, goodput(2))


def test_a_spare_antenna_rejects_a_stream_that_nobody_nulls(bench):
    def delivered(antennas):
        air = bench(4, antennas=antennas)
        first, second = air.piece(3, [1], 80_000), air.piece(4, [2], 80_000)
        return air.goodput([Slot((Stream((1,), (first,), (4,)), Stream((2,), (second,), (3,))))])

    assert delivered([1, 1, 2, 2]) > 6 > 3 * delivered(1)


def test_layers_aim_at_one_antenna_each_and_spare_only_those_in_use():
    shape = StreamShape((1, 2), (3,), (4,)), StreamShape((1, 2), (4,), (3,))
    cast = cast_of(shape, (2, 2, 2, 2), (2, 1))
    assert cast.roles.hears.tolist() == [
        [WANTS, KNOWS, NULLED, KNOWS],
        [NULLED, WANTS, NULLED, KNOWS],
        [NULLED, NULLED, WANTS, KNOWS],
    ]
    assert cast_of(shape, (2, 2, 2, 2), (1, 1)).has_nulls
    lone = StreamShape((1,), (3,), (4,)), StreamShape((2,), (4,), (3,))
    assert not cast_of(lone, (2, 2, 2, 2), (1, 1)).has_nulls


def test_nulls_serve_where_correlated_antennas_could_not_reject(bench):
    one, two = (
        mean_goodput(bench, lambda air: air.broadcast(60_000), antennas=n, antenna_correlation=0.95)
        for n in (1, 2)
    )
    assert two > one


@pytest.mark.parametrize(("power", "expected"), [("per-node", 2), ("total", 1)])
def test_a_nodes_antennas_share_its_power(bench, power, expected):
    energies = []

    class Meter:
        def __init__(self, node, radio):
            self.radio = radio

        def __getattr__(self, name):
            return getattr(self.radio, name)

        def send(self, start, samples):
            energies.append(float(np.vdot(samples, samples).real))
            return self.radio.send(start, samples)

    air = bench(4, antennas=[2, 3, 2, 3], link={"power": power, "mcs": "qpsk-1/2"}, wrap=Meter)
    slot = Slot(
        (
            Stream((1,), (air.piece(3, [1, 4], 40_000),)),
            Stream((2,), (air.piece(4, [2, 3], 60_000),)),
        )
    )
    assert min(air.send([slot]).values()) == 1
    mean_power = sum(energies) / (air.link.timeline[0].duration_s * 20e6)
    assert mean_power == pytest.approx(expected, rel=0.05)
    assert air.link.transmit_energy() * 20e6 == pytest.approx(sum(energies), rel=0.02)
    assert np.nanmean(np.array(air.link.measurements()["link_snr_db"], float)) == pytest.approx(
        30, abs=2
    )


@settings(max_examples=8)
@given(
    st.lists(st.integers(1, 4), min_size=3, max_size=3),
    st.lists(st.integers(1, 6000), min_size=2, max_size=2),
)
def test_uneven_xors_arrive_exactly_in_layers(bench, antennas, sizes):
    air = bench(3, antennas=antennas, link={"rate_margin_db": 3.0})
    pieces = air.piece(2, [1, 3], sizes[0]), air.piece(3, [1, 2], sizes[1])
    assert air.send([Slot((Stream((1,), pieces),))]) == {2: 1, 3: 1}


def test_a_precoder_for_square_channels_is_refused_with_the_reason(bench):
    def invert(channel, roles):
        return np.linalg.inv(channel.transpose(2, 0, 1)).transpose(2, 1, 0)

    air = bench(4, antennas=[1, 1, 2, 1], link={"precoder": invert})
    streams = [Stream((1, 2), (air.piece(k, [1, 2], 999),), (7 - k,)) for k in (3, 4)]
    with pytest.raises(BadInput, match="With several antennas"):
        air.send([Slot(tuple(streams))])
