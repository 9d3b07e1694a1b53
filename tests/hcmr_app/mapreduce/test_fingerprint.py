import os
import subprocess
import sys

import pytest

from hcmr_app.mapreduce.fingerprint import fingerprint

SCRIPT = """
import re
from functools import partial
from hcmr_app import Stage

STOP = {"a", "the", "of", "and"}
WORD = re.compile("[a-z]+")

class Scale:
    def __init__(self, factor):
        self.factor = factor

    def __call__(self, key, values):
        yield key, self.factor * sum(values)

def keep(word):
    return word not in STOP and word not in {"x", "y", "z"} and (len(word) < 9 or keep(word[1:]))

def words(key, line, weight):
    yield from ((word, weight) for word in WORD.findall(line) if keep(word))

job = Stage(partial(words, weight=1), Scale(2))
"""


def of_script(script):
    exec(script, names := {"__name__": "a script"})
    return fingerprint(names["job"])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"the"', '"an"'),
        ("a-z", "A-Z"),
        ("Scale(2)", "Scale(3)"),
        ("sum(", "max("),
        ("< 9", "> 9"),
        ('"z"', '"w"'),
        ("weight=1", "weight=2"),
    ],
)
def test_any_change_that_the_job_can_reach_shows(old, new):
    assert of_script(SCRIPT) == of_script("resume = True\n" + SCRIPT)
    assert of_script(SCRIPT) != of_script(SCRIPT.replace(old, new))


def test_the_hash_seed_does_not_show():
    script = SCRIPT + "from hcmr_app.mapreduce.fingerprint import *; print(fingerprint(job))"
    one, two = (
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert one == two
