"""The connection to a Dask scheduler, for runs and sweeps alike."""

import gc
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from distributed import Client

from phy.errors import BadInput, RunFailed

CONNECT_TIMEOUT_S = 10


@contextmanager
def connected(address: str, for_actors: bool = False) -> Iterator[Client]:
    """Give a client of a cluster that has a worker."""
    # Dask logs a traceback for each try at reconnecting; `check_alive` says it in a line.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    client = _connect(address, for_actors)
    try:
        try:
            client.wait_for_workers(1, CONNECT_TIMEOUT_S)
        except TimeoutError:
            raise BadInput(
                f"The Dask cluster has no workers. Start `dask worker {address} --nthreads 1`."
            ) from None
        yield client
    finally:
        client.close()


def check_alive(client: Client, address: str | None, cure: str) -> None:
    """Raise RunFailed if the scheduler is gone, which would else pass for the loss of workers."""
    with suppress(Exception):  # which one depends on how far the client has got in noticing
        if client.status == "running" and client.scheduler:
            client.sync(client.scheduler.ncores, callback_timeout=CONNECT_TIMEOUT_S)
            return
    raise RunFailed(f"The Dask scheduler at {address} has stopped. Start it again, and {cure}.")


def _connect(address: str, for_actors: bool) -> Client:
    try:
        return Client(
            address,
            timeout=CONNECT_TIMEOUT_S,
            set_as_default=for_actors,
            direct_to_workers=for_actors,
        )
    except (OSError, ValueError) as error:
        cause = str(error)
    gc.collect()  # a half-made client that lives until exit hangs there
    raise BadInput(
        f"No Dask scheduler answers at {address} ({cause}). Start one with `dask scheduler`, "
        "or leave out --dask."
    )
