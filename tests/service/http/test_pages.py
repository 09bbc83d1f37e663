"""The status page and the API page, in headless Chromium."""

import json
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

from oml.core.regret.job import Regret
from oml.model.health.rejects import Rejections
from oml.model.model import Model
from oml.model.options import ModelOptions
from oml.records.encoder import Encoder
from oml.service.view import RefitNote
from oml.sources.base import SourceStatus
from oml.storage.dead_letters import DeadLetter
from tests.export.metrics import FEATURES, model, save
from tests.model.streams import solved
from tests.streams import events, write_lines
from tools.bench.health_streams import Stream
from tools.harness import wait_for

SCRIPT, IMAGE = "<script>window.ran = 1</script>", '"><img src=x onerror="window.ran = 1">'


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
    expect(page.locator("#figures")).to_contain_text("× lower")


@pytest.mark.parametrize(
    ("regret", "words", "bands"),
    [
        (
            Regret(12.0, 12.0, 1.0, 1, True),
            "12 in squared error, over 1 event, against the best",
            0,
        ),
        (Regret(12.0, 34.0, 1.0, 5, False), "12 to 34 in squared error, over 5 events, estim", 1),
        (Regret(12.0, 99.0, 1.0, 5, False, True), "At least 12 in squared error, over 5 events", 0),
    ],
)
def test_regret_says_what_kind_of_figure_it_is(serve, visit, regret, words, bands):
    site = serve()
    views = {"default": replace(model().view(), regret=regret)}
    site.publisher.view = replace(site.publisher.view, models=views)
    page = visit(site)
    expect(page.locator("#regret .line")).to_have_count(1 + bands)
    assert page.locator("#regret .band").count() == bands
    assert " ".join(page.inner_text("#regret-terms").split()).startswith(words)


def test_markup_in_any_name_or_record_shows_as_text(serve, visit):
    odd = f" a/../%2F&# {IMAGE}"
    site = serve({SCRIPT: model(features=(SCRIPT, IMAGE, "__proto__")), odd: model(77)})
    letter = DeadLetter(
        1.0, "\udcff" + SCRIPT, 7, 0, "bad_json", IMAGE, None, b"\xff" + SCRIPT.encode()
    )
    site.publisher.view.counts.keep_rejects([letter])
    site.publisher.view.counts.recent_refits = (RefitNote(1.0, SCRIPT, "failed", IMAGE),)
    page = visit(site, "/?model=<b>gone</b>")
    expect(page.locator("#notices")).to_contain_text("There is no model “<b>gone</b>”")
    for part in ("#rows", "#refits", "#rejects"):
        expect(page.locator(part)).to_contain_text(SCRIPT)
        expect(page.locator(part)).to_contain_text(IMAGE)
    page.locator("#rows a", has_text="a/../").click()
    expect(page.locator("#figures dd").nth(4)).to_have_text("77")
    page.reload()
    assert page.locator("#name:visible").text_content() == odd
    page.go_back()
    page.locator("#rows a", has_text=SCRIPT).click()
    for part in ("#matrix", "#features", "#refits"):
        expect(page.locator(part)).to_contain_text(SCRIPT)
        expect(page.locator(part)).to_contain_text(IMAGE)
    assert page.locator("main img, body script").count() == 0
    assert page.evaluate("window.ran") is None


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
    site.publish(source=SourceStatus(None, True, offline_partitions=1))
    expect(notices).to_contain_text("No leader answers for 1 partition.")
    site.publisher.seconds_since_turn = lambda: 9
    expect(notices).to_contain_text("has not turned for 9 s")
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
    expect(page.locator("#name")).to_have_text("secret-model")
    page.reload()
    expect(page.locator("#board")).to_be_visible()


def test_a_wide_model_with_long_names_fits_a_phone_in_the_dark(serve, visit):
    names = tuple(f"feature_{i}_" + "x" * 200 for i in range(100))
    site = serve({"m" * 256: model(300, features=names, units=np.ones(100), centre=0.0)})
    page = visit(site, width=360, color_scheme="dark")
    expect(page.locator("#matrix-note")).to_contain_text("top 24 of 100")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 19, 25)")


@pytest.mark.parametrize("dim", [3, 100, 600])
def test_the_api_pages_examples_work_as_they_stand_on_a_phone(serve, visit, dim):
    shape = {} if dim == 3 else {"features": None, "units": np.ones(dim), "centre": 0.0}
    page = visit(serve({"a key": model(70, **shape), "z": model(1)}), "/docs", width=360)
    expect(page.locator("#chosen")).to_have_value("a key")
    expect(page.locator("#rank textarea")).not_to_contain_text("[0.1,2]")
    for name in ("models", "metric", "distances", "rank", "transform"):
        page.click(f"#{name} button")
        expect(page.locator(f"#{name} pre")).to_contain_text("200 OK")
    answer = json.loads(page.inner_text("#rank pre").partition("\n")[2])
    assert sorted(answer["indices"]) == [0, 1]
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def broken():
    made = Model(3, ModelOptions.for_many(), Encoder(3, FEATURES))
    made.learn(Stream(0, 3, events=4000, fault="stuck_feature").make())
    made.note_rejects(["no_target"] * 3, [10, 900, 2000])
    return made


@pytest.mark.parametrize("width", [1280, 360])
def test_the_broken_model_leads_a_fleet_that_can_be_searched_and_sorted(serve, visit, width):
    site = serve({"z" * 200: broken(), "young": model(1), "busy": model(5000)})
    view, refused = site.publisher.view, Rejections().after(["malformed"] * 30, [0] * 30, None)
    crowd = dict.fromkeys((f"key-{i}" for i in range(9996)), model().view())
    site.publisher.view = replace(view, models=view.models | crowd, rejected_keys={"no": refused})
    page = visit(site, width=width)
    names = page.locator("#rows .name")
    expect(names).to_have_count(50)
    assert names.all_inner_texts()[:3] == ["no", "z" * 200, "busy"]
    expect(page.locator("#figures")).to_contain_text("2 of 10,000")
    expect(page.locator("#rows tr").nth(1)).to_contain_text("stuck feature price, since event 3,0")
    assert page.evaluate("document.documentElement.scrollWidth") == width
    page.click("#next")
    expect(page.locator("#range")).to_have_text("51 to 100 of 10,000 models")
    page.select_option("#sort", "verdict")
    expect(page.locator("#range")).to_contain_text("1 to 50")
    page.fill("#search", "YOUNG")
    expect(page.locator("#range")).to_have_text("1 model")
    assert page.locator("#rows .bad").count() == 0

    page.fill("#search", "stuck")
    page.locator("#rows a", has_text="zzz").click()
    expect(page.locator("#problems")).to_contain_text("'price' stopped varying")
    assert page.evaluate("document.documentElement.scrollWidth") == width
    page.locator("#problems a").first.click()
    expect(page.locator(":target strong")).to_have_text("OmlModelStuckFeature")
    page.go_back()
    page.go_back()
    expect(names).to_have_text(["z" * 200])
    expect(page.locator("#search")).to_have_value("stuck")


def test_a_saved_state_shows_its_curve_verdict_and_rejects(oml, visit, tmp_path):
    path = write_lines(tmp_path / "e.jsonl", [*events(3000), {"x": [1], "y": [2], "d": 1}])
    oml("replay", path, "--state", "state")
    service = oml.start("serve", "state")
    page = visit(service)
    expect(page.locator("#health")).to_have_text("Saved state")
    expect(page.locator("#sentence")).to_have_text(
        oml.inspect()["models"]["default"]["verdict_sentence"]
    )
    expect(page.locator("#reasons")).to_have_text("1 wrong length")
    expect(page.locator("#rejects")).to_contain_text("e.jsonl line 3001")
    line = page.locator("#loss .line.learned").get_attribute("points").split()
    assert len(line) == 47 and float(line[0].split(",")[1]) < float(line[-1].split(",")[1]) - 30

    with service.frozen():
        expect(page.locator("#health")).to_have_text("No answer", timeout=15_000)
    expect(page.locator("#health")).to_have_text("Saved state")
