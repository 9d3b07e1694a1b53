"""Control messages between the coordinator and the nodes, and their cost in bytes."""

from collections.abc import Iterable, Mapping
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


class Network(Protocol):
    """The hosts' network, in one process or over Dask."""

    def call[Reply](self, commands: Mapping[int, Command[Reply]]) -> dict[int, Reply]:
        """Run each node's command. A node that has gone silent is missing from the answer."""


class Control:
    """The coordinator's side of the network. It counts bytes and notices silent nodes."""

    def __init__(self, network: Network, nodes: Iterable[int]) -> None:
        self.network = network
        self.alive = set(nodes)
        self.byte_count = 0

    def airtime_s(self, settings: LinkSettings) -> float:
        """Give the time for which all messages so far have held the medium."""
        return settings.control_s(self.byte_count)

    def charge(self, message: object) -> None:
        """Count a message. None stands for a reply that needs no message."""
        if message is not None:
            self.byte_count += len(msgpack.encode(message))

    def ask[Reply](
        self, commands: Mapping[int, Command[Reply]], standing: bool = False
    ) -> dict[int, Reply]:
        """Send each live node its command. One object given to several is one broadcast.

        A `standing` command is what nodes do anyway while they wait, so it needs no message.
        """
        live = {node: commands[node] for node in sorted(commands) if node in self.alive}
        for command in () if standing else {id(one): one for one in live.values()}.values():
            self.byte_count += COMMAND_TAG_BYTES
            self.charge(command)
        replies = self.network.call(live)
        self.alive -= live.keys() - replies.keys()
        for reply in replies.values():
            self.charge(reply)
        return replies

    def broadcast[Reply](self, command: Command[Reply], standing: bool = False) -> dict[int, Reply]:
        return self.ask(dict.fromkeys(self.alive, command), standing)
