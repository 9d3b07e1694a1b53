"""`hcmr generate`."""

from pathlib import Path
from typing import Annotated

import typer

from phy.errors import BadInput


def command(
    file: Annotated[Path, typer.Argument(help="The file to write.", dir_okay=False)],
    megabytes: Annotated[float, typer.Option(min=0, max=1e6, help="Size, in 10^6 bytes.")] = 20,
    columns: Annotated[
        int | None, typer.Option(help="Write labelled rows of so many numbers, as .npy.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same file.")] = 0,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file.")] = False,
) -> None:
    """Write random input: 100-byte lines for sort, or rows for kmeans and logistic-regression."""
    from hcmr_app.generate import write_labelled_rows, write_sort_records

    size_bytes = round(megabytes * 1e6)
    if columns is not None:
        write_labelled_rows(file, size_bytes, columns, seed, overwrite)
    elif file.suffix == ".npy":
        raise BadInput(f"{file} is to hold rows, so say how wide they are with --columns.")
    else:
        write_sort_records(file, size_bytes, seed, overwrite)
