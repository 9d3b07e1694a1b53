"""Seeded records for `sort`: lines of 100 bytes, each 99 random characters and a newline."""

from os import PathLike
from pathlib import Path

import numpy as np

from hcmr_app.storage.files import writing_whole
from phy.errors import BadInput

RECORD_BYTES = 100
RECORDS_A_BATCH = 100_000
FIRST_CHARACTER, LAST_CHARACTER = ord("!"), ord("~")


def write_sort_records(
    path: str | PathLike[str], size_bytes: int, seed: int = 0, overwrite: bool = False
) -> Path:
    """Write as many whole records as fit in `size_bytes`. The same seed gives the same file."""
    path = Path(path)
    if path.exists() and not overwrite:
        raise BadInput(f"{path} exists already. Name another file, or add --overwrite.")
    random = np.random.default_rng(seed)
    total = size_bytes // RECORD_BYTES
    with writing_whole(path) as file:
        for done in range(0, total, RECORDS_A_BATCH):
            shape = (min(RECORDS_A_BATCH, total - done), RECORD_BYTES)
            records = random.integers(
                FIRST_CHARACTER, LAST_CHARACTER, shape, np.uint8, endpoint=True
            )
            records[:, -1] = ord("\n")
            file.write(records.data)
    return path
