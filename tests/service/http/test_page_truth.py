"""That the pages do not contradict themselves, and can be used by keyboard and on a phone."""

import time
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

from oml.core.verdict import Breakdown, MovedItem, QueryGain, Verdict
from oml.model.health import Problem
from oml.model.health.rejects import Rejections
from oml.service.view import ShardView, VectorsView
from oml.storage.dead_letters import DeadLetter
from tests.export.metrics import model

LONG = "a-name-that-goes-on-" * 9
WINS = Verdict("better", 0.16, 0.1, 0.22, "interleaving", 5000, "cosine", 0.42, 0.58)


def show(site, **changes):
    site.publisher.view = replace(site.publisher.view, **changes)
    return site


def troubled(view, name="degraded"):
    return replace(view, health=replace(view.health, problems=(Problem(name, 9, time.time()),)))


def cut_off(page):
    """The texts that do not fit their boxes, apart from the heat map's labels."""
    return page.evaluate(
        """[...document.querySelectorAll("main *:not(.heat *, svg *, textarea)")]
            .filter((node) => node.clientWidth && node.scrollWidth > node.clientWidth + 1)
            .map((node) => node.textContent)"""
    )


def test_it_says_what_is_better_than_what_and_what_was_learned(serve, visit):
    parts = {"matrix": 0.25, "item_terms": 0.15, "pair_memory": 0.6}
    moved = (MovedItem(f"<b>{LONG}", 2.5),), (MovedItem("stale", 0.4),)
    breakdown = Breakdown(QueryGain(0.21, 4000), QueryGain(0.03, 1000), parts, *moved)
    view = replace(model().view(), verdict=replace(WINS, breakdown=breakdown))
    join = {"waiting": 12, "matched": 3456, "unmatched": 7, "closed_early": 0}
    shards = {"all": ShardView(1, 0, time.time(), None, join=join)}
    site = show(
        serve(), models={"default": view}, shards=shards, vectors=VectorsView(9000, 4, 0, 0)
    )
    page = visit(site, width=360)
    figures = page.locator("#figures")
    expect(figures).to_contain_text("Against cosineBetterfrom 42.0% to 58.0%")
    expect(figures).to_contain_text("Items9,0004 all zero")
    expect(figures).to_contain_text("Clicks matched3,4567 unmatched · 12 pages wait")
    expect(page.locator("#sentence")).to_contain_text("95% sure")
    expect(page.locator("#teams")).to_have_text("Learned 58.0%Cosine 42.0%")
    for text in ("(4,000 pages)+21.0", "(1,000 pages)+3.0", "pair memory60.0%", "stale×0.4", "<b>"):
        expect(page.locator("#breakdown")).to_contain_text(text)
    assert cut_off(page) == []

    blind = replace(WINS, name="cannot_tell", measure="ranking")
    show(site, models={"default": replace(view, verdict=blind)})
    expect(figures).to_contain_text("Cannot tellinterleave some pages")
    expect(page.locator("#wins")).to_be_hidden()
    expect(page.locator("#learned")).to_be_hidden()


def test_nothing_is_green_under_a_problem_and_its_link_keeps_the_focus(serve, visit):
    view = replace(model().view(), verdict=WINS)
    site = show(serve(), models={"default": view})
    page = visit(site)
    expect(page.locator("#figures .good")).to_have_text("Better")
    show(site, problems={"unmatched_clicks": "Most clicks find no page."})
    expect(page.locator("#figures .warn")).to_have_text("Was better")
    show(site, models={"default": troubled(view, "first_clicks_only")})
    expect(page.locator("#sentence")).to_contain_text("may no longer hold")
    assert page.locator("#board .good").count() == 0

    alerts = site.get("/alerts").text
    links = page.locator("#problems a")
    assert [f'id="{x.get_attribute("href")[7:]}"' in alerts for x in links.all()] == [True] * 2
    links.last.focus()
    expect(page.locator("#problems")).not_to_have_text(page.text_content("#problems"))
    expect(links.last).to_be_focused()


def test_no_row_of_the_list_is_green_under_a_problem_of_the_service(serve, visit):
    view = replace(model().view(), verdict=WINS)
    site = show(serve(), models={"a": view, "b": view})
    page = visit(site)
    expect(page.locator("#rows .good")).to_have_count(2)
    show(site, problems={"unmatched_clicks": "Most clicks find no page."})
    expect(page.locator("#rows .warn")).to_contain_text(["Was better"] * 2)
    expect(page.locator("#figures")).to_contain_text("Better than their base02\xa0was better")
    assert page.locator("#board .good").count() == 0


def test_a_models_rate_falls_to_idle_when_its_events_stop(serve, visit):
    site = serve({"default": model()})
    page = visit(site)
    expect(page.locator("#figures")).to_contain_text("idle", timeout=30_000)
    site.publish({"default": model(1200)})
    expect(page.locator("#figures")).to_contain_text("a second")
    expect(page.locator("#figures")).to_contain_text("idle", timeout=30_000)


def test_no_column_matters_until_something_is_learned(serve, visit):
    site = serve({"default": model(0)})
    page = visit(site)
    expect(page.locator("#sentence")).to_contain_text("Too early")
    expect(page.locator("#weights")).to_be_hidden()
    site.publish({"default": model()})
    expect(page.locator("#features")).to_be_visible()


def test_a_list_after_a_restart_and_an_outage_agrees_with_its_rows(serve, visit):
    learned = model()
    learned.note_rejects(["no_target"] * 60, range(0, 600, 10))
    learned.note_time(time.time() - 30)
    learned.health.pace.rate = 800.0
    site = serve({"a": learned, "b": learned, "young": model(1)})
    show(site, shards={"all": ShardView(1, 0, time.time(), None, rejected={"no_target": 120})})
    page = visit(site)
    expect(page.locator("#figures")).to_contain_text("Rejected120")
    expect(page.locator("#rows [data-unit=rejected]")).to_have_text(["60", "60", ""])
    expect(page.locator("#rows [data-unit='a second']")).to_have_text([""] * 3)
    assert "a second" not in page.inner_text("#figures")
    page.fill("#search", "Too early")
    expect(page.locator("#rows .name")).to_have_text(["young"])


def test_a_key_with_only_rejects_shows_why_in_full_on_a_phone(serve, visit):
    site = serve({"default": model(features=(LONG, "b", "c"))})
    show(site, rejected_keys={LONG: Rejections().after(["wrong_length"] * 3, [0] * 3, None)})
    own = DeadLetter(1.0, "t", 0, 0, "wrong_length", "x has 2 features", LONG.encode(), b"7" * 999)
    site.publisher.view.counts.keep_rejects([own, *[replace(own, key=b"z", detail="")] * 99])
    page = visit(site, width=360)
    expect(page.locator("#rows")).to_contain_text("No model wrong length")
    assert cut_off(page) == []
    page.locator("#rows a", has_text=LONG).click()
    expect(page.locator("#reasons")).to_have_text("3 wrong length")
    expect(page.locator("#rejects li")).to_contain_text([f"x has 2 features{'7' * 200}…"])
    assert cut_off(page) == []
    page.goto(f"{site.url}/?model=default")
    expect(page.locator("#features")).to_contain_text(LONG)
    assert cut_off(page) == []


def test_the_focus_stays_on_its_row_while_the_list_reorders(serve, visit):
    views = {name: model(events).view() for name, events in zip("abc", (30, 20, 10), strict=True)}
    site = show(serve(), models=views)
    page = visit(site)
    names = page.locator("#rows .name")
    expect(names).to_have_text(["a", "b", "c"])
    names.first.focus()
    page.keyboard.press("Tab")
    show(site, models=views | {"c": troubled(views["c"])})
    expect(names).to_have_text(["c", "a", "b"])
    page.keyboard.press("Enter")
    expect(page.locator("#name")).to_have_text("b")


@pytest.mark.parametrize("typed", ["token", "model"])
def test_the_first_send_after_typing_works_and_a_cut_answer_says_so(serve, visit, typed):
    wide = model(70, features=None, units=np.ones(60), centre=0.0)
    site = serve({"a": model(5), "wide": wide}, api_token="sesame" if typed == "token" else None)
    page = visit(site, "/docs")
    expect(page.locator("#rank textarea")).to_contain_text("query")
    page.route("**/internal/example*", lambda route: time.sleep(0.3) or route.continue_())
    page.fill(*(("#token", "sesame") if typed == "token" else ("#chosen", "wide")))
    page.click("#rank button")
    expect(page.locator("#rank pre")).to_contain_text("200 OK")
    page.fill("#chosen", "wide")
    page.click("#metric button")
    expect(page.locator("#metric pre")).to_contain_text("200 OK, the first 20,000 of")
