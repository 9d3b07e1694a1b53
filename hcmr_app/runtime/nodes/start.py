"""Starting the nodes, in this process or on Dask."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from hcmr_app.runtime.nodes.local import LocalNetwork
from hcmr_app.runtime.nodes.network import Network
from hcmr_app.settings import Settings


@contextmanager
def started_nodes(
    settings: Settings, count: int, medium: Any, recordings: Path | None = None
) -> Iterator[Network]:
    """Start the nodes and open their radios. Every way out closes them all."""
    nodes = range(1, count + 1)
    with ExitStack() as stack:
        network: Network
        if settings.dask:
            from hcmr_app.runtime.nodes.dask import DaskNetwork

            network = stack.enter_context(closing(DaskNetwork(nodes, settings)))
            medium = medium and network.serve(medium)
        else:
            network = stack.enter_context(closing(LocalNetwork(nodes, settings)))
        network.ask("open", dict.fromkeys(nodes, (medium, recordings)))
        yield network
