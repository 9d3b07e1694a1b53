"""A job's costs for the planner, measured on chunks of several sizes.

What a combiner saves depends on a chunk's size, and so on the scheme.
"""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from hcmr_app.inputs.datasets import Dataset, Lines
from hcmr_app.inputs.files import PathLike, find_files
from hcmr_app.inputs.formats import open_reader, read_dataset
from hcmr_app.mapreduce.job import load_job
from hcmr_app.mapreduce.stages import AnyStage
from hcmr_app.runtime.nodes.worker import compute_here
from hcmr_app.settings import Settings
from phy.arrays import Floats

SAMPLE_BYTES = 24_000_000  # of text
LEAST_CHUNK_BYTES = 1000
FUNCTIONS = 7
USUAL_CHUNK = 1 / 16


class Mapped(NamedTuple):
    """[chunk] figures, summed over the job's stages."""

    intermediate_bytes: Floats
    map_s: Floats
    spread: Floats  # of the values' sizes: their standard deviation over their mean


class StageSample(NamedTuple):
    fractions: Floats  # [chunk], of the input, ascending
    figures: Mapped
    input_bytes: float
    reduce_byte_s: float  # for each intermediate byte


class JobSample(NamedTuple):
    """Figures on one core of this host."""

    stages: list[StageSample]

    def mapped(self, fractions: Sequence[float]) -> Mapped:
        """Predict chunks that are these fractions of the input."""
        figures = np.array(
            [[_power_law(fractions, s.fractions, one) for one in s.figures] for s in self.stages]
        ).reshape(len(self.stages), 3, len(fractions))
        size_bytes, map_s, spread = figures.sum(axis=0)
        return Mapped(size_bytes, map_s, spread / max(len(self.stages), 1))

    @property
    def input_bytes(self) -> float:
        return sum(stage.input_bytes for stage in self.stages)

    @property
    def intermediate_bytes(self) -> float:
        return float(self.mapped([USUAL_CHUNK]).intermediate_bytes[0]) / USUAL_CHUNK

    @property
    def map_s(self) -> float:
        return float(self.mapped([USUAL_CHUNK]).map_s[0]) / USUAL_CHUNK

    @property
    def reduce_s(self) -> float:
        """Of all the functions."""
        return sum(JobSample([s]).intermediate_bytes * s.reduce_byte_s for s in self.stages)


def sample_job(
    job: Any, inputs: Iterable[PathLike], settings: Settings | None = None, nodes: int = FUNCTIONS
) -> JobSample:
    """Run the job in this process, with no shuffle, on chunks that double in size.

    Of long text, the job sees an even sample. Edges and matrices are taken whole, since
    the work on a part of a graph says little about the rest.
    """
    settings = settings or Settings()
    files = find_files(inputs)
    functions = settings.functions or nodes
    shares = (1 / functions,) * functions
    stages = []
    with load_job(job, settings.params) as loaded:
        reader = open_reader(files, loaded.input_format, settings)
        dataset = read_dataset(files, loaded.input_format, reader)
        surplus = dataset.size_bytes // SAMPLE_BYTES if isinstance(dataset, Lines) else 0
        skipped = surplus.bit_length()  # of the largest chunks

        def run_stage(stage: AnyStage, data: Dataset) -> list[bytes]:
            own, before = (skipped, 0) if data is dataset else (0, skipped)
            count = own + min(max((data.size_bytes // LEAST_CHUNK_BYTES).bit_length(), 2), 7)
            fractions = 0.5 ** np.array([count, *range(count, 0, -1)])
            chunks = islice(data.split(fractions.tolist()), count + 1 - own)
            mapped = [compute_here(stage, "map_chunk", chunk, shares) for chunk in chunks]
            columns = zip(*(values for values, _ in mapped), strict=True)
            reduced = [compute_here(stage, "reduce_function", values) for values in columns]

            sizes = np.array([list(map(len, values)) for values, _ in mapped])  # [chunk, function]
            times_s = np.array([time_s for _, time_s in mapped])
            spread = sizes.std(axis=1) / (sizes.mean(axis=1) + 1)
            # The first chunk, which has a twin, pays for warming up.
            figures = Mapped(sizes.sum(axis=1)[1:], times_s[1:], spread[1:])
            byte_s = sum(time_s for _, time_s in reduced) / max(int(sizes.sum()), 1)
            measured = fractions[1 : len(mapped)] / 2**before
            stages.append(StageSample(measured, figures, data.size_bytes * 2**before, byte_s))
            return [output for output, _ in reduced]

        loaded.execute(dataset, shares, run_stage)
    return JobSample(stages)


def _power_law(at: Sequence[float], known_at: Floats, known: Floats) -> Floats:
    """Interpolate on logarithmic axes, and go on at each end with its slope, up to linear."""
    x, known_x, known_y = np.log(at), np.log(known_at), np.log(known + 1e-9)
    slopes = (np.diff(known_y) / np.diff(known_x)).clip(-0.5, 1)
    beyond = x - x.clip(known_x[0], known_x[-1])
    y = np.interp(x, known_x, known_y) + beyond * np.where(beyond < 0, slopes[0], slopes[-1])
    return np.exp(y)
