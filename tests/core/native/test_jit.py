"""The compiler's cache serves machine code only while all of its sources are unchanged."""

import os
import re
import subprocess
import sys
from pathlib import Path

import oml

SOURCES = {
    "__init__.py": "",
    "constant.py": "FACTOR = 2\n",
    "unrelated.py": "",
    "inlined.py": """
from oml.core.native.simd import kernel
from sample.constant import FACTOR

@kernel
def scaled(x):
    return FACTOR * x
""",
    "cached.py": """
from oml.core.native.jit import cached_jit
from sample import inlined

@cached_jit()
def lazy(x):
    return inlined.scaled(x)

@cached_jit("int64(int64)")
def eager(x):
    return inlined.scaled(x)
""",
}
SCRIPT = """
from sample.cached import eager, lazy
assert "numba" not in __import__("sys").modules
print(lazy(10), eager(10), end=" ")
print("cached" if lazy.made.stats.cache_hits and eager.made.stats.cache_hits else "new")
"""


def test_a_change_to_an_inlined_function_or_constant_compiles_again(tmp_path):
    package = tmp_path / "sample"
    package.mkdir()
    for name, text in SOURCES.items():
        (package / name).write_text(text)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}

    def run():
        command = [sys.executable, "-B", "-c", SCRIPT]
        return subprocess.check_output(command, env=environment, text=True).strip()

    assert run() == "20 20 new"
    (package / "unrelated.py").write_text("OTHER = 1\n")
    assert run() == "20 20 cached"
    (package / "inlined.py").write_text(SOURCES["inlined.py"].replace("* x", "+ x"))
    assert run() == "12 12 new"
    (package / "constant.py").write_text("FACTOR = 3\n")
    assert run() == "13 13 new"


def test_the_package_has_no_other_cache_and_no_import_that_the_key_would_miss():
    unfollowed = re.compile(r"\bcache=True|^from \.", re.MULTILINE)
    sources = Path(oml.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if unfollowed.search(path.read_text())] == ["jit.py"]
