import shutil
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[4] / "docs/examples"
LATE = """
plain_estimate = estimate

def estimate(*arguments):
    import late_helper
    return plain_estimate(*arguments)
"""


@pytest.fixture
def users_parts(tmp_path, write):
    """Settings that name a user's scheme, radio, precoder and estimator, in a private folder."""
    folder = shutil.copytree(EXAMPLES, tmp_path / "parts")
    write("parts/estimator.py", (folder / "estimator.py").read_text() + LATE)
    write("parts/late_helper.py", "")
    link = {name: folder / f"{name}.py" for name in ("precoder", "estimator")}
    cluster = {"speeds": [1] * 4, "redundancy": 2}
    return {"scheme": folder / "schedule.py", "radio": folder / "radio.py", "link": link, **cluster}
