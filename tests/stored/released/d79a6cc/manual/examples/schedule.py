"""A scheme that only makes slots, for `packed`'s placement. It serves two receivers at a time.

hcmr plan --scheme schedule.py --slots
"""

from mac.schemes.layout import Backlog, can_null, lay_out, shape_of


def schedule(values, link):
    """Pair each demand with the partner that leaves the slower stream fastest."""
    backlog = Backlog.of(values)  # bytes by demand: a receiver and a set of holders
    while backlog.bytes:
        first, *others = backlog.bytes
        pairs = [[first, other] for other in others if other.to != first.to]
        groups = list(filter(can_null, pairs)) or [[first]]
        rates = link.rates([shape_of(lay_out(group)) for group in groups])
        _, demands = max(zip(map(min, rates), groups, strict=True), key=lambda pair: pair[0])
        size = min(backlog.bytes[demand] for demand in demands)
        yield from backlog.serve(lay_out(demands), dict.fromkeys(demands, size))


if __name__ == "__main__":
    import hcmr_app

    report = hcmr_app.run("wordcount", [__file__], scheme=__file__, radio="wired").report
    print(f"{report['slot_count']} slots, load {report['load']}")
