"""The coordinator's way to its nodes. It is also the network that `mac.control` asks for."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from hcmr_app.mapreduce.stages import AnyStage
from hcmr_app.runtime.nodes.worker import Silent
from mac.control import Command

type Process = tuple[str, int]  # host name and process id

WORK = ("map", "reduce", "fail")  # commands for a node's cores; the others are for its radio


class Call(Future[Any]):
    """A command to one node. Its result raises Silent if the node did not answer."""

    def __init__(self, node: int) -> None:
        super().__init__()
        self.node = node
        self.started_s: float | None = None
        self.ended_s: float | None = None

    @property
    def busy_s(self) -> float:
        """How long the node has worked on it so far."""
        now_s = time.monotonic()
        return (self.ended_s or now_s) - (self.started_s or now_s)

    def run(self, work: Callable[[], Any]) -> None:
        self.started_s = time.monotonic()
        try:
            result = work()
        except Exception as error:
            self.ended_s = time.monotonic()
            self.set_exception(error)
        else:
            self.ended_s = time.monotonic()
            self.set_result(result)


class Network(ABC):
    """A node takes its work in order and, beside that, its other commands in order."""

    def __init__(self, nodes: Iterable[int]) -> None:
        self.last_words: dict[int, str] = {}  # of nodes that could say why they went silent
        self._lanes = {
            (node, is_work): ThreadPoolExecutor(1, f"node-{node}")
            for node in nodes
            for is_work in (False, True)
        }

    @abstractmethod
    def _deliver(self, node: int, method: str, arguments: Sequence[Any]) -> Any:
        """Run a method of the node's Worker and wait for it, or raise Silent."""

    @abstractmethod
    def silence(self, node: int) -> None:
        """Close a node's radio and end its answers, even in the middle of a command."""

    def _takes_turns(self, node: int, method: str) -> bool:
        """Whether the command should run at once in the caller's thread."""
        return False

    def paced(self, stage: AnyStage, batches: Sequence[int], size_bytes: int) -> Iterator[int]:
        """Go through batches of a stage's work, adding cores between them where that pays."""
        return iter(batches)

    def remote_cpu_s(self) -> Mapping[Process, float]:
        """Give the CPU time of the nodes' processes, where they have their own."""
        return {}

    def start(self, node: int, method: str, *arguments: Any) -> Call:
        call = Call(node)
        if self._takes_turns(node, method):
            call.run(lambda: self._deliver(node, method, arguments))
        else:
            lane = self._lanes[node, method in WORK]
            lane.submit(call.run, lambda: self._deliver(node, method, arguments))
        return call

    def ask(self, method: str, arguments: Mapping[int, Sequence[Any]]) -> dict[int, Any]:
        """Give each node's answer. Silent nodes are left out."""
        calls = [self.start(node, method, *arguments[node]) for node in sorted(arguments)]
        replies = {}
        for call in calls:
            try:
                replies[call.node] = call.result()
            except Silent as silence:
                if silence.args:
                    self.last_words[call.node] = str(silence)
        return replies

    def call[Reply](self, commands: Mapping[int, Command[Reply]]) -> dict[int, Reply]:
        return self.ask("execute", {node: (command,) for node, command in commands.items()})

    def close(self) -> None:
        for lane in self._lanes.values():
            lane.shutdown(wait=False, cancel_futures=True)
