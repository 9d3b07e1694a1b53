"""A job's costs for the planner, measured on a sample of its input."""

import time
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from hcmr_app.inputs.datasets import Chunk, Dataset, Lines
from hcmr_app.inputs.files import PathLike, find_files
from hcmr_app.inputs.formats import open_reader, read_dataset
from hcmr_app.mapreduce.job import load_job
from hcmr_app.mapreduce.keys import function_shares
from hcmr_app.mapreduce.stages import AnyStage
from hcmr_app.settings import Settings

SAMPLE_BYTES = 2_000_000
CHUNKS = 16  # about as many as the schemes use


class JobSample(NamedTuple):
    """Figures for the whole input on one core, summed over the job's stages."""

    map_s: float
    intermediate_bytes: int
    reduce_s: float  # of all the functions


def sample_job(job: Any, inputs: Iterable[PathLike], settings: Settings | None = None) -> JobSample:
    """Run the job in this process, with no shuffle, and scale what it took.

    Of long text, the job sees an even sample. Edges and matrices are taken whole, since
    the work on a part of a graph says little about the rest.
    """
    settings = settings or Settings()
    files = find_files(inputs)
    shares = function_shares(settings.functions or CHUNKS, 1)
    totals = [0.0, 0.0, 0.0]
    with load_job(job, settings.params) as loaded:
        reader = open_reader(files, loaded.input_format, settings)
        dataset = read_dataset(files, loaded.input_format, reader)
        wanted = SAMPLE_BYTES / max(dataset.size_bytes, 1) if isinstance(dataset, Lines) else 1
        first_chunks, fraction = _sample(dataset, wanted)

        def run_stage(stage: AnyStage, data: Dataset) -> list[bytes]:
            chunks = first_chunks if data is dataset else _sample(data, 1)[0]
            start_s = time.process_time()
            mapped = [stage.map_chunk(chunk, shares) for chunk in chunks]
            mapped_s = time.process_time()
            outputs = [stage.reduce_function(values) for values in zip(*mapped, strict=True)]
            size_bytes = sum(len(value) for values in mapped for value in values)
            costs = mapped_s - start_s, size_bytes, time.process_time() - mapped_s
            for index, cost in enumerate(costs):
                totals[index] += cost / fraction
            return outputs

        loaded.execute(dataset, shares, run_stage)
    return JobSample(totals[0], round(totals[1]), totals[2])


def _sample(data: Dataset, wanted: float) -> tuple[list[Chunk], float]:
    """Give chunks that make up about the wanted fraction of the input, and their true fraction.

    They are whole chunks, because what a combiner saves depends on a chunk's size.
    """
    count = min(CHUNKS, max(1, round(wanted * CHUNKS)))
    every: Iterator[Chunk] = data.split([1 / CHUNKS] * CHUNKS)
    chunks = list(islice(every, count))
    if count == CHUNKS:
        return chunks, 1.0
    return chunks, sum(len(chunk.data) for chunk in chunks) / data.size_bytes
