"""The status page and the API page, in headless Chromium."""

import json
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from oml.service.view import RefitNote
from oml.sources.base import SourceStatus
from oml.storage.dead_letters import DeadLetter
from tests import needs
from tests.export.metrics import FEATURES, model, save
from tests.model.streams import solved
from tools.harness import wait_for

QUIET = ["background-networking", "component-update", "sync", "quic"]
SCRIPT, IMAGE = "<script>window.ran = 1</script>", '"><img src=x onerror="window.ran = 1">'


@pytest.fixture(scope="module")
def browser():
    path = needs.program("chromium", "apt-get install chromium")
    flags = [*(f"--disable-{name}" for name in QUIET), "--no-first-run"]
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=flags)


@pytest.fixture
def visit(browser, serve):
    """Opens a page. A script error, a breach of the policy or an outside request fails the test."""
    pages, faults = [], []

    def open_page(site, path="/", width=1280, **options):
        page = browser.new_page(viewport={"width": width, "height": 800}, **options)
        page.on("pageerror", faults.append)
        page.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
        page.on("request", lambda r: r.url.startswith(site.url) or faults.append(r.url))
        assert "default-src 'none'" in page.goto(site.url + path).headers["content-security-policy"]
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not faults


def test_it_shows_the_models_figures_and_follows_them(serve, visit):
    learned = model()
    view = solved(learned)
    site = serve({"default": learned})
    wait_for(lambda: len(site.get("/internal/status").json()["history"]) >= 3)
    page = visit(site)
    expect(page.locator("#health")).to_have_text("Ready")
    assert len(page.locator("#loss .line.learned").get_attribute("points").split()) >= 3
    assert page.locator("#regret .line").count() == 1
    dots = [
        page.locator(f"#loss .dot.{line}").get_attribute("cy") for line in ("learned", "baseline")
    ]
    assert view.recent_loss < view.recent_baseline_loss and float(dots[0]) > float(dots[1])

    scaled = view.metric.get_mahalanobis_matrix() * np.outer(view.spread, view.spread)
    cells = [float(t.replace("−", "-")) for t in page.locator(".heat tbody td").all_inner_texts()]
    assert cells == pytest.approx(scaled.ravel() / scaled.max(), abs=0.006)
    ranked = [FEATURES[i] for i in np.argsort(-scaled.diagonal())]
    expect(page.locator("#features .name")).to_have_text(ranked)

    page.locator("#loss").hover()
    expect(page.locator(".tip")).to_contain_text("Learned")
    site.publish({"default": model(1234)})
    expect(page.locator("#figures")).to_contain_text("1,234")


def test_markup_in_any_name_or_record_shows_as_text(serve, visit):
    odd = f" a/../%2F&# {IMAGE}"
    site = serve({SCRIPT: model(features=(SCRIPT, IMAGE, "__proto__")), odd: model(77)})
    letter = DeadLetter(
        1.0, "\udcff" + SCRIPT, 7, 0, "bad_json", IMAGE, None, b"\xff" + SCRIPT.encode()
    )
    notes = {
        "recent_rejects": (letter,),
        "recent_refits": (RefitNote(1.0, SCRIPT, "failed", IMAGE),),
    }
    site.publisher.view = replace(
        site.publisher.view, counts=replace(site.publisher.view.counts, **notes)
    )
    page = visit(site, "/?model=<b>gone</b>")
    expect(page.locator("#notices")).to_contain_text("There is no model “<b>gone</b>”")
    for part in ("#models", "#matrix", "#features", "#refits", "#rejects"):
        expect(page.locator(part)).to_contain_text(SCRIPT)
        expect(page.locator(part)).to_contain_text(IMAGE)
    assert page.locator("main img, body script").count() == 0
    assert page.evaluate("window.ran") is None

    page.select_option("#models", value=odd)
    expect(page.locator("#figures dd").nth(4)).to_have_text("77")
    page.reload()
    expect(page.locator("#models")).to_have_value(odd)


def test_health(serve, visit, tmp_path):
    site = serve()
    page = visit(site)
    health, notices = page.locator("#health"), page.locator("#notices")
    expect(notices).to_contain_text("No event has been learned yet")
    save(tmp_path, {"default": model()})
    site.publish(shards=())
    expect(health).to_have_text("Standby")
    expect(notices).to_contain_text("its newest snapshot")
    expect(page.locator(".heat")).to_be_visible()
    site.publish(problem="No broker answers.", source=SourceStatus("No broker answers.", False))
    expect(health).to_have_text("Broker away")
    expect(notices).to_contain_text("No broker answers.")
    site.publisher.is_alive = lambda: False
    expect(health).to_have_text("Stalled")
    page.context.set_offline(True)
    expect(health).to_have_text("No answer")
    page.context.set_offline(False)
    expect(health).to_have_text("Stalled")


def test_it_asks_for_the_token(serve, visit):
    page = visit(serve({"secret-model": model()}, api_token="sésame😀"))
    expect(page.locator("#login")).to_be_visible()
    expect(page.locator("#health")).to_have_text("Ready")
    page.fill("#token", "wrong")
    page.keyboard.press("Enter")
    expect(page.locator("#refused")).to_be_visible()
    assert "secret-model" not in page.content()
    page.fill("#token", "sésame😀")
    page.keyboard.press("Enter")
    expect(page.locator("#models")).to_have_value("secret-model")
    page.reload()
    expect(page.locator("#board")).to_be_visible()


def test_a_wide_model_with_long_names_fits_a_phone_in_the_dark(serve, visit):
    names = tuple(f"feature_{i}_" + "x" * 200 for i in range(100))
    site = serve({"m" * 256: model(300, features=names, units=np.ones(100), centre=0.0)})
    page = visit(site, width=360, color_scheme="dark")
    expect(page.locator("#matrix-note")).to_contain_text("top 24 of 100")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 19, 25)")


def test_the_api_pages_examples_work_as_they_stand(serve, visit):
    page = visit(serve({"default": model()}), "/docs")
    expect(page.locator("#rank textarea")).to_contain_text("latitude")
    for name in ("models", "metric", "distances", "rank", "transform"):
        page.click(f"#{name} button")
        expect(page.locator(f"#{name} pre")).to_contain_text("200 OK")
    answer = json.loads(page.inner_text("#rank pre").partition("\n")[2])
    assert sorted(answer["indices"]) == [0, 1]
