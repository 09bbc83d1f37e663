"""The project as a newcomer meets it: its docs' examples, its links, its wheel and its demo."""

import doctest
import os
import re
import signal
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.needs import program
from tests.streams import events, write_lines
from tools.harness import clean_environment, wait_for

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
GUIDES = [ROOT / "docs/tutorial.md", ROOT / "docs/search.md"]
WITH_EXAMPLES = [page for page in PAGES if ">>>" in page.read_text() and page not in GUIDES]


def follow(guide, oml, broker=None):
    """Run its blocks in order, and return the verdicts. A line that ends in & runs on."""
    env = clean_environment({"PATH": f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}"})
    names, verdicts, url = {}, [], "http://127.0.0.1:9464"
    text = guide.read_text().replace("localhost:9092", broker.address if broker else "")
    for kind, code in re.findall(r"^```(sh|python)\n(.*?)^```", text, re.M | re.S):
        if kind == "python":
            code = code.replace("http://127.0.0.1:9464", url)
            examples = doctest.DocTestParser().get_doctest(code, names, guide.name, str(guide), 0)
            assert doctest.DocTestRunner().run(examples, clear_globs=False).failed == 0
            names = examples.globs
            continue
        code, *service = re.split(r"^oml (.*) &\n", code, flags=re.M)
        done = subprocess.run(["bash", "-euc", code], env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        verdicts += re.findall(r"(Better|No better|Worse) than", done.stdout)
        if service:
            url = oml.start(*service[0].split()).until_ready().until_events(5300).url
    return verdicts


def test_the_tutorial_runs_from_top_to_bottom(oml, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert follow(ROOT / "docs/tutorial.md", oml) == ["Better"] * 3


def test_the_search_guide_runs_from_top_to_bottom(oml, broker, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert follow(ROOT / "docs/search.md", oml, broker) == ["Better"] * 2


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda p: p.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = re.sub(r"^```.*$", "", page.read_text(), flags=re.MULTILINE)
    examples = doctest.DocTestParser().get_doctest(text, {}, page.name, str(page), 0)
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples).failed == 0


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name}: {target}"
            if anchor:
                heads = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", head).replace(" ", "-") for head in heads]
                assert anchor in anchors, f"{page.name}: {target}#{anchor}"
    assert [
        page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()
    ] == []


@pytest.mark.server
def test_the_wheel_runs_outside_the_checkout(tmp_path):
    def run(*command):
        done = subprocess.run(
            command, cwd=tmp_path, env=clean_environment(), capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
    venv.create(tmp_path / "env")
    python, (wheel,) = tmp_path / "env/bin/python", tmp_path.glob("*.whl")
    run(
        sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "--no-index", wheel
    )
    # The dependencies are borrowed. The checkout is not: a path added this way has its .pth unread.
    (site,) = tmp_path.glob("env/lib/*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert run(python, "-c", "import oml; print(oml.__file__)").startswith(str(site))

    command = tmp_path / "env/bin/oml"
    path = write_lines(tmp_path / "events.jsonl", events(3000))
    assert "Learned 3,000 events" in run(command, "replay", path, "--state", "state")
    assert '"failed": 0' in run(command, "inspect", "state", "--json")
    assert "Euclidean" in run(command, "demo", "--seconds", "3", "--listen", "127.0.0.1:0")


@pytest.mark.server
def test_the_demo_script_goes_through_a_broker_and_cleans_up(tmp_path):
    program("java", "install Java 17 or newer (default-jre-headless)")
    program("mvn", "install Maven")
    log, scratch = tmp_path / "log", tmp_path / "scratch"
    scratch.mkdir()
    command = [ROOT / "tools/demo", "--kafka", "--listen", "127.0.0.1:0"]
    env = clean_environment({"TMPDIR": str(scratch)})
    with (
        log.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output, env=env) as demo,
    ):
        try:
            wait_for(
                lambda: "snapshot saved" in log.read_text() or demo.poll() is not None, seconds=200
            )
        finally:
            demo.send_signal(signal.SIGTERM)
    assert demo.returncode == 0, log.read_text()
    assert "snapshot saved" in log.read_text()
    assert "Reading 'oml-demo'" in log.read_text()
    assert not list(scratch.iterdir())
