"""A node as the MAC sees it: its values and its end of the link."""

from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Protocol

from mac.store import Store


class Port(Protocol):
    """A node's end of a link. Each link's commands know their own kind of port."""

    def close(self) -> None: ...


@dataclass
class Station:
    store: Store
    port: Port
    cores: Executor | None = None  # for compiled work, where nodes take turns on one thread
