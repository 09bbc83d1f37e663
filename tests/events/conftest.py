import subprocess
import sys
from pathlib import Path

import pytest

from tests.needs import program


@pytest.fixture(scope="session")
def registry_url():
    """A real schema registry, through tools/registry."""
    program("java", "install Java 17 or newer (default-jre-headless)")
    program("mvn", "install Maven")
    command = [sys.executable, Path(__file__).parents[2] / "tools" / "registry"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip()
            assert url, "tools/registry said why on standard error"
            yield url
        finally:
            process.terminate()
