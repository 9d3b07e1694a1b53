"""Control messages between the coordinator and the nodes, and their cost."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Protocol

from msgspec import Struct, msgpack

if TYPE_CHECKING:
    from mac.settings import LinkSettings
    from mac.station import Station


COMMAND_TAG_BYTES = 1


class Command[Reply](Struct, frozen=True, array_like=True):
    """A message for a station. It and its reply must encode as MessagePack."""

    def run(self, station: Station) -> Reply:
        raise NotImplementedError

    def begin(self, station: Station) -> Callable[[], Reply]:
        """`run` in two steps, between which the station's `cores` may work."""
        reply = self.run(station)
        return lambda: reply


class Network(Protocol):
    """The hosts' network, in one process or over Dask."""

    def call[Reply](self, commands: Mapping[int, Command[Reply]]) -> dict[int, Reply]:
        """Run each node's command. A node that has gone silent is missing from the answer."""


class Control:
    """The coordinator's side of the network. It counts messages and notices silent nodes."""

    def __init__(self, network: Network, nodes: Iterable[int]) -> None:
        self.network = network
        self.alive = set(nodes)
        self.byte_count = self.message_count = 0

    def airtime_s(self, settings: LinkSettings) -> float:
        """Give the time for which all messages so far have held the medium."""
        return settings.control_s(self.byte_count, self.message_count)

    def charge(self, parts: Iterable[object]) -> None:
        """Count one message of these parts. None stands for a part that need not be sent."""
        sizes = [
            len(msgpack.encode(part)) + COMMAND_TAG_BYTES * isinstance(part, Command)
            for part in parts
            if part is not None
        ]
        self.byte_count += sum(sizes)
        self.message_count += bool(sizes)

    def ask[Reply](
        self, commands: Mapping[int, Command[Reply]], standing: bool = False
    ) -> dict[int, Reply]:
        """Send each live node its command, all in one broadcast. The answers share one message.

        A `standing` command is one that nodes expect anyway, so it is not sent.
        """
        live = {node: commands[node] for node in sorted(commands) if node in self.alive}
        if not standing:
            self.charge({id(command): command for command in live.values()}.values())
        replies = self.network.call(live)
        self.alive -= live.keys() - replies.keys()
        self.charge(replies.values())
        return replies

    def broadcast[Reply](self, command: Command[Reply], standing: bool = False) -> dict[int, Reply]:
        return self.ask(dict.fromkeys(self.alive, command), standing)
