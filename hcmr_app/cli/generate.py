"""`hcmr generate`."""

from pathlib import Path
from typing import Annotated

import typer


def command(
    file: Annotated[Path, typer.Argument(help="The file to write.", dir_okay=False)],
    megabytes: Annotated[float, typer.Option(min=0, max=1e6, help="Size, in 10^6 bytes.")] = 20,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same file.")] = 0,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file.")] = False,
) -> None:
    """Write random 100-byte lines, as input for sort."""
    from hcmr_app.generate import write_sort_records

    write_sort_records(file, round(megabytes * 1e6), seed, overwrite)
