import random
from itertools import batched, compress
from math import inf
from operator import not_

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mac.schemes import SCHEME_NAMES
from mac.schemes.forecast import durations_s
from mac.schemes.scheme import USERS_PIECE_S, USERS_SHAPE_S
from mac.schemes.validator import slot_fault
from mac.settings import LinkSettings
from mac.shuffle import Route
from mac.slots import Piece, Slot, Stream
from mac.wired.link import WiredLink
from phy.errors import RunFailed
from tests.mac.harness import Bench, any_speeds, placed, two_groups, uneven, values_of


def paper_bench(name="hcmr", link=WiredLink, **settings):
    placement = placed(name)
    return Bench(placement, values_of(placement, lambda chunk: 1000), link, **settings)


class Lossy(WiredLink):
    """Fails to acknowledge some 100-byte blocks."""

    loss = 0.3

    def send(self, slots, on_delivered, attempt=0, *options):
        draw = random.Random(attempt)

        def acknowledge(piece):
            for start in range(0, piece.size, 100):
                if draw.random() >= self.loss:
                    on_delivered(piece.cut(start, start + 100))

        return super().send(slots, acknowledge, attempt)


class Choosy(WiredLink):
    """Passes over the slots that it cannot serve, as a radio link does."""

    def send(self, slots, *arguments):
        able = [time_s < inf for time_s in durations_s(slots, self)]
        super().send(list(compress(slots, able)), *arguments)
        return list(compress(slots, map(not_, able)))


def check_exact(placement, seed, extra_functions):
    values = values_of(placement, uneven(seed), placement.nodes + extra_functions)
    bench = Bench(placement, values)
    assert not bench.run()
    assert not bench.wrong_values()
    assert bench.shuffle.arrived == values.keys()
    assert bench.shuffle.delivered_bytes == sum(value.size for value in values.values())
    assert bench.shuffle.retransmitted_bytes == bench.shuffle.rescheduled_bytes == 0


@pytest.mark.parametrize("name", SCHEME_NAMES)
@given(two_groups(), st.integers(0, 99), st.integers(0, 9))
def test_any_two_groups_get_uneven_values_exactly(name, cluster, seed, extra_functions):
    check_exact(placed(name, **cluster), seed, extra_functions)


@pytest.mark.parametrize("name", ["uncoded", "packed", "adaptive"])
@given(any_speeds(), st.integers(0, 99), st.integers(0, 9))
def test_any_speeds_get_uneven_values_exactly(name, cluster, seed, extra_functions):
    check_exact(placed(name, **cluster), seed, extra_functions)


@pytest.mark.parametrize("name", SCHEME_NAMES)
def test_only_lost_blocks_are_sent_again(name):
    bench = paper_bench(name, Lossy)
    progress = []
    bench.shuffle.on_progress = lambda done, total: progress.append(done / total)
    bench.run()
    assert not bench.wrong_values()
    assert 0.2 < bench.shuffle.retransmitted_bytes / bench.shuffle.delivered_bytes < 0.7
    assert progress == sorted(progress)
    assert progress[-1] == 1


def test_attempts_are_bounded():
    bench = paper_bench(link=Lossy, max_attempts=4)
    bench.link.loss = 1
    with pytest.raises(RunFailed, match="54,000 bytes were still lost after attempt 4"):
        bench.run()
    assert bench.shuffle.passes == 4


@pytest.mark.parametrize("name", SCHEME_NAMES)
def test_dead_links_are_named_without_sending(name):
    class Dead(Choosy):
        def rates(self, shapes):
            return [rates * 0 for rates in super().rates(shapes)]

        def dead_links(self):
            return [(1, 4), (2, 4)]

    bench = paper_bench(name, Dead)
    with pytest.raises(RunFailed, match="Dead links: 1->4, 2->4"):
        bench.run()
    assert not bench.link.timeline


def test_without_coherence_sub_phase_2_is_rescheduled_in_the_first_attempt():
    bench = paper_bench(link=Choosy)
    bench.link.coherent = False
    bench.run()
    assert not bench.wrong_values()
    assert {len(stream.senders) for slot in bench.link.timeline for stream in slot.shape} == {1}
    assert bench.shuffle.rescheduled_bytes == 36 * 500
    assert bench.shuffle.retransmitted_bytes == 0
    assert bench.link.sent_bytes == 36 * 250 + 36 * 500 // 3


def test_adaptive_plans_again_when_the_link_stops_within_a_slot():
    class Stopping(WiredLink):
        def send(self, slots, on_delivered, attempt=0, *options):
            if bench.shuffle.passes > 3:
                return super().send(slots, on_delivered, attempt)
            super().send([slots[0].cut(0, 10)], on_delivered)
            return [slots[0].cut(10, 1000), *slots[1:]]

    bench = paper_bench("adaptive", Stopping)
    bench.run()
    assert not bench.wrong_values()
    assert (bench.shuffle.passes, bench.shuffle.retransmitted_bytes) == (4, 0)


def test_a_value_that_arrives_damaged_is_sent_again():
    class Damaging(WiredLink):
        def send(self, slots, on_delivered, attempt=0, *options):
            super().send(slots, on_delivered, attempt)
            if not attempt:
                bench.stations[3].store.arriving[2][5] ^= 1
            return []

    bench = paper_bench(link=Damaging)
    bench.run()
    assert not bench.wrong_values()
    assert bench.shuffle.retransmitted_bytes == 1000
    assert bench.shuffle.delivered_bytes == 54_000


def test_digests_of_the_papers_example_take_two_questions_and_600_bytes():
    class Free(WiredLink):
        def send(self, *arguments):
            before = self.control.byte_count
            unsent = super().send(*arguments)
            self.control.byte_count = before
            return unsent

    bench = paper_bench(link=Free)
    bench.run()
    assert bench.asked & {"Describe", "Summarise", "Discard"} == {"Describe", "Summarise"}
    assert bench.control.byte_count < 600


@pytest.mark.parametrize("name", ["adaptive", "hcmr", "packed"])
def test_the_air_waits_for_its_slots(name):
    bench = paper_bench(name)
    bench.run()
    start_s, stop_s = bench.planning.intervals_s[-1]
    assert start_s < stop_s <= bench.link.timeline[0].start_s


def test_a_slow_plan_delays_nothing_and_takes_over_when_it_is_ready():
    plans = []

    class Watching(WiredLink):
        def send(self, slots, on_delivered, attempt, is_stale, more):
            plans.append(self.now_s >= bench.planning.ready_s)
            for sent, slot in enumerate(slots, 1):
                super().send([slot], on_delivered)
                if is_stale(slots[sent:]):
                    return slots[sent:]
            return []

    bench = paper_bench("adaptive", Watching, wired_rate_bps=1e6)
    bench.run()
    assert not bench.wrong_values()
    assert plans == [False, True]


@pytest.mark.parametrize("name", ["uncoded", "cmr", "hcmr", "packed", "adaptive"])
@given(st.dictionaries(st.integers(1, 7), st.integers(0, 9), max_size=3))
def test_the_living_get_everything_when_up_to_three_nodes_go_silent(name, silent_after):
    class Checked(WiredLink):
        def send(self, slots, *arguments):
            assert not any(slot_fault(slot, bench.shuffle.values) for slot in slots)
            return super().send(slots, *arguments)

    bench = paper_bench(name, Checked)
    bench.silent_after = silent_after
    assert not bench.run()
    assert not bench.wrong_values()
    assert bench.shuffle.delivered_bytes <= 1000 * len(bench.routes)


def test_stranded_values_arrive_once_their_chunk_is_mapped_again():
    bench = paper_bench()
    bench.shuffle.add(bench.routes)
    bench.silent_after = dict.fromkeys([1, 2, 4, 5], 0)
    assert bench.resume() == {2, 5, 6}  # chunk 0's values for nodes 3, 6 and 7
    bench.shuffle.drop([2])
    del bench.routes[2]
    for number in (0, 5, 6):
        bench.data.setdefault(number, b"moved from node 1")
        bench.stations[3].store.hold(number, bench.data[number])
    routes = {number: Route(0, to, frozenset({3})) for number, to in [(0, 6), (5, 6), (6, 7)]}
    bench.routes |= routes
    before = bench.shuffle.delivered_bytes
    bench.shuffle.add(routes)
    assert not bench.resume()
    assert not bench.wrong_values()
    assert bench.shuffle.delivered_bytes - before == 2000 + len(b"moved from node 1")


def test_new_holders_keep_what_has_arrived():
    bench = paper_bench(link=Lossy, max_attempts=1)
    with pytest.raises(RunFailed):
        bench.run()
    bench.link.loss = 0
    bench.planning.settings = LinkSettings()
    fewer = {
        number: route._replace(holders=route.holders - {1})
        for number, route in bench.routes.items()
    }
    bench.shuffle.add(fewer)
    bench.shuffle.run()
    assert not bench.wrong_values()
    assert bench.shuffle.retransmitted_bytes < 0.5 * 54_000 == 0.5 * bench.shuffle.delivered_bytes


def test_resuming_sends_only_what_is_absent_or_damaged():
    bench = paper_bench()
    saved = list(bench.routes)[:40]
    for number in saved[1:]:
        store = bench.stations[bench.routes[number].to].store
        store.arriving[number][:] = bench.data[number]
    store.arriving[number][0] ^= 1
    bench.stations[bench.routes[saved[1]].to].store.arriving[saved[1]].append(0)
    bench.shuffle.add(bench.routes, arrived=saved)
    bench.shuffle.run()
    assert not bench.wrong_values()
    assert bench.shuffle.delivered_bytes == (14 + 3) * 1000
    assert bench.shuffle.arrived == bench.routes.keys()


@pytest.mark.parametrize("asks", [False, True])
def test_slots_are_made_while_the_air_is_busy_unless_they_need_the_latest_rates(asks):
    def schedule(values, link):
        slots = [
            Slot((Stream((min(value.holders),), (Piece(number, value.to, ((0, value.size),)),)),))
            for number, value in values.items()
        ]
        if asks:
            link.rates([slots[0].shape])
        return slots

    bench = paper_bench(schedule)
    bench.link.wait_until(1.0)
    bench.run()
    start_s, stop_s = bench.planning.intervals_s[-1]
    assert (start_s > 1.0) == asks
    assert stop_s - start_s == pytest.approx(
        USERS_PIECE_S * len(bench.routes) + USERS_SHAPE_S * asks
    )


def test_earlier_waves_losses_are_planned_for_while_the_last_wave_is_on_the_air():
    bench = paper_bench("packed", Lossy, wired_rate_bps=1e7)
    first, last = (dict(part) for part in batched(bench.routes.items(), 6, strict=True))
    bench.shuffle.add(first)
    bench.shuffle.run(next_wave_s=0.0)
    assert not bench.shuffle.retransmitted_bytes
    bench.link.loss, sent = 0, len(bench.link.timeline)
    bench.shuffle.add(last)
    bench.shuffle.run()
    assert not bench.wrong_values()
    wave, repair = (next(r for r in bench.link.timeline[sent:] if r.attempt == n) for n in (0, 1))
    start_s, stop_s = bench.planning.intervals_s[-1]
    assert start_s <= wave.start_s < stop_s < repair.start_s
