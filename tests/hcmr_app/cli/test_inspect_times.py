import json

import numpy as np
from typer.testing import CliRunner

import phy
from hcmr_app.cli import build_app


def test_bursts_are_timed_by_their_segments_datetimes(tmp_path):
    segment = np.pad(phy.modulate(b"segment"), 500)
    np.tile(segment, 3).tofile(tmp_path / "gaps.sigmf-data")
    captures = [
        {"core:sample_start": index * len(segment), "core:datetime": f"2024-03-01T12:00:{time}Z"}
        for index, time in enumerate(("00", "02", "07.5"))
    ]
    about = {"core:datatype": "cf32_le", "core:version": "1.2.0", "core:sample_rate": 20e6}
    meta = tmp_path / "gaps.sigmf-meta"
    meta.write_text(json.dumps({"global": about, "captures": captures, "annotations": []}))
    rows = CliRunner().invoke(build_app(), ["inspect", str(meta)]).stdout.splitlines()[1:-1]
    assert [row.split()[1] for row in rows] == ["0.000025", "2.000025", "7.500025"]
