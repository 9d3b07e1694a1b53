"""The nodes: how fast each maps, and what share of the input it takes."""

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from math import lcm
from typing import Literal, NamedTuple

from msgspec.structs import replace

from hcmr_app.settings import MAX_NUMBER, ClusterSettings, Settings
from phy.errors import BadInput

MAX_NODES = 4096
MAX_DENOMINATOR = 10**6  # so that 0.6666666666666666 means 2/3


class Cluster(NamedTuple):
    """Node n is at index n - 1."""

    shares: tuple[Fraction, ...]  # γ: the fraction of the input that each node maps
    speeds: tuple[Fraction, ...]  # the fastest is 1
    strong: tuple[int, ...] | None  # the paper's first group; None if two groups will not do
    reduce_shares: tuple[Fraction, ...] | Literal["even", "best"] = "even"  # adding up to 1
    antennas: tuple[int, ...] = ()  # where the settings give them

    @property
    def nodes(self) -> int:
        return len(self.shares)

    @property
    def redundancy(self) -> Fraction:
        """t: how many times each record is mapped, on average."""
        return sum(self.shares, Fraction())

    @property
    def weak(self) -> tuple[int, ...]:
        return tuple(sorted(set(range(1, self.nodes + 1)).difference(self.strong or ())))

    @property
    def reduce_speeds(self) -> tuple[Fraction, ...]:
        """A node that maps nothing still reduces, at the speed of the slowest that maps."""
        slowest = min(filter(None, self.speeds))
        return tuple(speed or slowest for speed in self.speeds)

    def with_redundancy(self, redundancy: Fraction) -> Cluster:
        shares, _, strong, *_ = self.of_speeds(self.speeds, redundancy)
        return self._replace(shares=shares, strong=strong)

    @classmethod
    def from_settings(cls, settings: ClusterSettings, least_if_open: bool = False) -> Cluster:
        """With `least_if_open`, speeds need no redundancy, and then get t = 1."""
        if least_if_open and settings.speeds is not None and settings.redundancy is None:
            settings = replace(settings, redundancy=1)
        cluster = cls._of_mappers(settings)
        if isinstance(settings, Settings):
            cluster = cluster._replace(antennas=_antennas(settings, cluster.nodes))
        given = "even" if settings.reduce_shares is None else settings.reduce_shares
        word = given.strip().lower() if isinstance(given, str) else ""
        if word in ("even", "best"):
            return cluster._replace(reduce_shares="best" if word == "best" else "even")
        weights = [] if word.isalpha() else numbers("reduce-shares", given)
        if len(weights) != cluster.nodes or min(weights) < 0 or not any(weights):
            raise BadInput(
                f"--reduce-shares takes even, best, or a weight for each of the {cluster.nodes} "
                f"nodes, none negative and not all 0. It cannot be {given!r}."
            )
        return cluster._replace(reduce_shares=tuple(weight / sum(weights) for weight in weights))

    @classmethod
    def _of_mappers(cls, settings: ClusterSettings) -> Cluster:
        groups = settings.k1, settings.gamma1, settings.k2, settings.gamma2
        if settings.speeds is None:
            if settings.redundancy is not None:
                raise BadInput("--redundancy needs --speeds, such as --speeds 4,4,4,3,3,3,3.")
            return cls.of_groups(
                3 if settings.k1 is None else settings.k1,
                number("gamma1", "2/3" if settings.gamma1 is None else settings.gamma1),
                4 if settings.k2 is None else settings.k2,
                number("gamma2", "1/2" if settings.gamma2 is None else settings.gamma2),
            )
        if any(setting is not None for setting in groups):
            raise BadInput(
                "--speeds replaces --k1, --gamma1, --k2 and --gamma2. Give one kind or the other."
            )
        if settings.redundancy is None:
            raise BadInput("--speeds needs --redundancy. Give one, or let --scheme auto choose it.")
        speeds = numbers("speeds", settings.speeds)
        return cls.of_speeds(speeds, number("redundancy", settings.redundancy))

    @classmethod
    def of_groups(cls, k1: int, gamma1: Fraction, k2: int, gamma2: Fraction) -> Cluster:
        if k1 < 1 or k2 < 0:
            raise BadInput(f"--k1 must be at least 1 and --k2 at least 0, not {k1} and {k2}.")
        _check_node_count(k1 + k2)
        for name, gamma in (("gamma1", gamma1), ("gamma2", gamma2)):
            if not 0 <= gamma <= 1:
                raise BadInput(
                    f"--{name} is the share of the input that a node maps, "
                    f"so it must be from 0 to 1, not {gamma}."
                )
        if k2 and gamma2 > gamma1:
            raise BadInput(
                f"--gamma2 ({gamma2}) exceeds --gamma1 ({gamma1}), but the strong nodes come "
                "first. Swap the groups, or use --speeds with --scheme packed."
            )
        shares = (gamma1,) * k1 + (gamma2,) * k2
        if sum(shares) < 1:
            raise BadInput(
                f"K1·γ1 + K2·γ2 is {sum(shares)}, so part of the input would not be mapped. "
                "Raise --gamma1 or --gamma2 until it is at least 1."
            )
        return cls(shares, tuple(share / gamma1 for share in shares), tuple(range(1, k1 + 1)))

    @classmethod
    def of_speeds(cls, speeds: Sequence[Fraction], redundancy: Fraction) -> Cluster:
        """Give each node t·speed/Σspeeds, capped at 1 with the excess shared out."""
        _check_node_count(len(speeds))
        if min(speeds) < 0 or not any(speeds):
            raise BadInput("--speeds must not be negative, and at least one must be above 0.")
        mappers = sum(map(bool, speeds))
        if not 1 <= redundancy <= mappers:
            raise BadInput(
                f"--redundancy must be from 1 to {mappers}, the number of nodes that can map, "
                f"not {redundancy}."
            )
        share_at = {}
        left, speed_left = redundancy, sum(speeds, Fraction())
        for speed, nodes in sorted(Counter(speeds).items(), reverse=True):
            share_at[speed] = min(Fraction(1), left * speed / speed_left) if speed else speed
            left -= nodes * share_at[speed]
            speed_left -= nodes * speed

        shares = tuple(share_at[speed] for speed in speeds)
        fastest = max(speeds)
        strong = tuple(node for node, share in enumerate(shares, 1) if share == share_at[fastest])
        two_groups = len(set(share_at.values())) <= 2
        return cls(
            shares, tuple(speed / fastest for speed in speeds), strong if two_groups else None
        )


def as_weights(fractions: Sequence[Fraction]) -> str:
    unit = lcm(*(fraction.denominator for fraction in fractions))
    return ",".join(str(part * (unit if unit < 10**9 else 1)) for part in fractions)


def numbers(name: str, given: str | Sequence[str | float]) -> list[Fraction]:
    listed = given.replace(",", " ").split() if isinstance(given, str) else given
    return [number(name, item) for item in listed]


def number(name: str, given: str | float) -> Fraction:
    """Read a decimal, or a fraction such as 2/3."""
    try:
        if isinstance(given, str) and "/" in given:
            numerator, denominator = given.split("/")
            return Fraction(int(numerator), int(denominator))
        if abs(float(given)) < MAX_NUMBER:
            exact = Fraction(repr(float(given)))
            return exact.limit_denominator(MAX_DENOMINATOR) or exact
    except ValueError, ZeroDivisionError:
        pass
    raise BadInput(f"--{name} takes numbers such as 0.5 or 2/3, not {given!r}.")


def _antennas(settings: Settings, nodes: int) -> tuple[int, ...]:
    if settings.channel.keys() & {"antennas", "measured_channel"}:
        from phy.radio.scenario import antenna_counts

        return antenna_counts(settings.channel_settings(), nodes)
    return (max(settings.pluto.antennas, settings.soapy.antennas),) * nodes


def _check_node_count(nodes: int) -> None:
    if not 1 <= nodes <= MAX_NODES:
        raise BadInput(f"A cluster has from 1 to {MAX_NODES} nodes, not {nodes}.")
