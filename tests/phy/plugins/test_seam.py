import pickle
import subprocess
import sys

import pytest

from phy.errors import BadInput
from phy.plugins import Seam

ROOTS = Seam("root", {"real": "math", "complex": "cmath"}, needs=("sqrt",))


@pytest.fixture
def part(tmp_path):
    def write(source, helper=None):
        if helper:
            (tmp_path / "my_helper.py").write_text(helper)
        (tmp_path / "part.py").write_text(source)
        return tmp_path / "part.py"

    return write


def test_names_files_objects_and_functions_all_load(part):
    class Halver:
        def sqrt(self, x):
            return x / 2

    file = part("def sqrt(x): return x ** 0.5")
    plugins = [ROOTS.load(given) for given in ("real", file, str(file), Halver(), lambda x: x - 2)]
    assert [plugin.call("sqrt", 4) for plugin in plugins] == [2] * 5
    assert [plugin.built_in for plugin in plugins] == [True] + [False] * 4
    assert ROOTS.load(plugins[1]) is plugins[1]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1\ndef sqrt(x:\n", r"part\.py, line 2 is not valid Python"),
        ("\nimport no_such_module", r"ModuleNotFoundError.*part\.py, line 2"),
        ("def root(x): return x", "must define sqrt"),
        ("def sqrt(x):\n    return x / 0", r"ZeroDivisionError.*part\.py, line 2, in sqrt"),
        ("def sqrt(): pass", r"part\.py raised TypeError.*takes 0 positional"),
        ("import sys\ndef sqrt(x):\n    sys.exit(0)", r"SystemExit.*line 3"),
    ],
)
def test_a_mistake_is_named_with_its_line(part, source, message):
    with pytest.raises(BadInput, match=message):
        ROOTS.load(part(source)).call("sqrt", 4)


def test_a_wrong_name_gets_the_nearest_and_our_own_errors_are_not_disguised():
    with pytest.raises(BadInput, match="Did you mean 'real'"):
        ROOTS.load("reel")
    with pytest.raises(ValueError, match="nonnegative") as caught:
        ROOTS.load("real").call("sqrt", -1)
    assert type(caught.value) is ValueError


def test_an_edit_to_a_helper_is_run_and_changes_the_digest(part):
    source = "import my_helper\ndef sqrt(x): return my_helper.N"
    one, two = (ROOTS.load(part(source, f"N = {n}")) for n in (1, 200))
    assert (one.call("sqrt", 0), two.call("sqrt", 0)) == (1, 200)
    assert one.digest != two.digest


def test_a_part_travels_to_a_host_that_lacks_its_files(part):
    file = part("import my_helper\ndef sqrt(x): return my_helper.f(x)", "def f(x): return x + 1")
    sent = pickle.dumps(ROOTS.load(file))
    for path in file.parent.glob("*.py"):
        path.unlink()
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).call('sqrt', 41))"
    assert subprocess.check_output([sys.executable, "-c", code], input=sent).strip() == b"42"
