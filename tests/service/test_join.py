"""The join in the loop, on a topic in memory and a fake clock."""

import pytest

from oml import load
from oml.cli.replay import replay_file
from oml.config.settings import Settings
from oml.errors import StateError
from oml.service.stop import Stop
from tests.service.inline import Site
from tests.service.searches import Searches, messages
from tests.streams import write_lines

SEARCHES = Searches(1500)
ALL_MATCHED = {"waiting": 0, "matched": len(SEARCHES.clicks), "unmatched": 0, "closed_early": 0}


@pytest.fixture
def start(site, tmp_path):
    vectors = SEARCHES.save_vectors(tmp_path)
    return lambda **settings: site.start(vectors=vectors, refit=False, **settings)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    with Site(folder / "state") as site:
        site.topic.send(messages(SEARCHES.whole))
        instance = site.start(vectors=SEARCHES.save_vectors(folder), refit=False)
        instance.run_for(1)
        instance.stop()
    return load(folder / "state").get_mahalanobis_matrix().tolist()


def join_of(instance):
    return instance.view.shards["all"].join


def ended(instance, site):
    instance.run_for(135)
    counts = join_of(instance)
    instance.stop()
    return counts, load(site.state).get_mahalanobis_matrix().tolist()


@pytest.mark.parametrize("first", [0, 1])
def test_a_backlog_on_either_side_and_crashes_give_the_clean_model(site, start, clean, first):
    site.topic.send(messages(SEARCHES.pages), partition=first)
    site.topic.send(messages(SEARCHES.clicks), partition=1 - first)
    for steps in (2, 5, 3, 7):
        instance = start(snapshot_every_events=250)
        for _ in range(steps):
            instance.service.step()
        instance.close()
    assert ended(start(), site) == (ALL_MATCHED, clean)


def test_an_idle_partition_holds_pages_back_for_seconds_and_the_last_close_in_silence(site, start):
    instance = start()
    site.topic.send(messages(SEARCHES.log))
    instance.run_for(5)
    assert join_of(instance)["waiting"] == 1500
    instance.run_for(7)
    assert 0 < join_of(instance)["waiting"] < 130
    instance.run_for(125)
    assert (join_of(instance), instance.view.models["default"].events) == (ALL_MATCHED, 1500)


def test_pages_close_at_once_after_a_start_if_every_partition_has_spoken(site, start):
    site.topic.send(messages(SEARCHES.pages), partition=0)
    site.topic.send(messages(SEARCHES.clicks), partition=1)
    instance = start()
    instance.run_for(2)
    assert 0 < join_of(instance)["waiting"] < len(SEARCHES.pages) / 2


def test_time_in_which_the_process_was_frozen_closes_nothing(site, start, clean):
    instance = start()
    site.topic.send(messages(SEARCHES.log[:-100]))
    instance.run_for(20)
    site.clock.sleep(3600)
    instance.run_for(1)
    site.topic.send(messages(SEARCHES.log[-100:]))
    assert ended(instance, site) == (ALL_MATCHED, clean)


def test_a_partition_that_races_ahead_is_paused_before_it_fills_the_join(
    site, start, clean, monkeypatch
):
    monkeypatch.setattr("oml.service.joining.BUDGET", 1_000_000)
    site.topic.send(messages(SEARCHES.pages), partition=0)
    site.topic.send(messages(SEARCHES.clicks), partition=1)
    instance = start(snapshot_every_events=50)
    for _ in range(200):
        instance.service.step()
        site.clock.sleep(0.5)
    assert ended(instance, site) == (ALL_MATCHED, clean)


def test_a_page_that_cannot_be_learned_is_a_dead_letter_with_its_clicks(site, start):
    instance = start()
    page = {"page": "p", "x": "no such query", "shown": ["i1", "i2"], "time": 1}
    site.topic.send(messages([page, {"page": "p", "click": "i2"}, {"page": "p", "click": 1.5}]))
    instance.run_for(135)
    bad_click, joined = instance.view.counts.recent_rejects
    assert (bad_click.reason, joined.reason) == ("wrong_type", "unknown_id")
    assert b'"clicked":[1]' in joined.value


def test_with_a_model_per_key_clicks_in_another_partition_raise_a_problem(site, start):
    instance = start(model_per_key=True)
    site.topic.send(messages(SEARCHES.pages), key=b"paris", partition=0)
    site.topic.send(messages(SEARCHES.clicks), key=b"paris", partition=1)
    instance.run_for(135)
    assert "partition" in instance.view.problems["unmatched_clicks"]


@pytest.mark.parametrize("clicked_as", [None, "ids", "mask", "positions-from-1"])
def test_dead_letters_of_pages_can_be_sent_again_whatever_the_flags(site, start, clicked_as):
    """Two visitors have searched for the same, and the query gets its vector later."""
    flags = {"field": ("x=q", "shown=hits", "page=request", "key=shop"), "record_path": "body"}
    instance = start(model_per_key=True, clicked_as=clicked_as, **flags)
    for request in "ab":
        page = {"request": request, "q": "new", "hits": ["i1", "i2"], "shop": "paris"}
        click = {"request": request, "click": "i2", "shop": "paris"}
        site.topic.send(messages([{"body": page}, {"body": click}]), partition=0)
    instance.run_for(135)
    values = {letter.value for letter in instance.view.counts.recent_rejects}
    site.topic.send([value.replace(b'"new"', b'"i300"') for value in values], partition=0)
    instance.run_for(1)
    assert instance.view.models["paris"].events == 2
    (model,) = (
        m for s in instance.service.ownership.shards.values() for m in s.state.models.values()
    )
    assert model.state()["learner"]["first"]["chosen"].tolist() == [False, True] * 2


def test_a_page_of_too_many_rows_is_rejected(site, start):
    instance = start()
    rows = [
        {"page": "p", "x": "i300", "item": [at] * 8, "position": at, "clicked": at == 5}
        for at in range(1001)
    ]
    site.topic.send(messages(rows))
    instance.run_for(135)
    (letter,) = instance.view.counts.recent_rejects
    assert (letter.reason, "1001 results" in letter.detail) == ("too_large", True)


def test_a_stop_for_other_vectors_never_falls_inside_a_chunk(site, start, clean, monkeypatch):
    instance = start(snapshot_every_seconds=1000)
    vectors, poll = instance.service.ingest.vectors, instance.source.poll

    def refuse():
        raise StateError("another embedding")

    def poll_while_they_change(timeout):
        monkeypatch.setattr(vectors, "refresh", refuse)
        return poll(timeout)

    for start_at in (0, 400):
        site.topic.send(messages(SEARCHES.log[start_at : start_at + 400]), partition=0)
        instance.run_for(7)
    site.topic.send(messages(SEARCHES.log[800:]), partition=0)
    monkeypatch.setattr(instance.source, "poll", poll_while_they_change)
    with pytest.raises(StateError):
        instance.service.run(instance.executor.stop)
    instance.close()
    assert ended(start(), site) == (ALL_MATCHED, clean)


def test_the_times_of_a_replay_close_no_page_of_the_topic(site, start, tmp_path, monkeypatch):
    monkeypatch.setattr(Stop, "on_signals", lambda stop: stop)
    settings = Settings(state=str(site.state), vectors=SEARCHES.save_vectors(tmp_path), refit=False)
    replay_file(str(write_lines(tmp_path / "log.jsonl", SEARCHES.log[:100])), settings)
    instance = start()
    site.topic.send(messages([{"page": "p", "x": "i300", "shown": ["i1", "i2"], "time": 1.8e9}]))
    instance.run_for(60)
    assert join_of(instance)["waiting"] == 1


@pytest.mark.parametrize(
    "form", [list, lambda vector: {"size": vector[0], "tint": "rg"[vector[1] > 0]}]
)
def test_points_that_are_not_ids_wait_in_a_snapshot(tmp_path, form):
    point = {name: form(v) for name, v in zip(SEARCHES.ids, SEARCHES.vectors.tolist(), strict=True)}
    rows = [
        {"page": at, "time": at, "x": point[page["x"]], "item": point[name], "position": place}
        | {"clicked": place in page["clicked"]}
        for at, page in enumerate(SEARCHES.whole[:300])
        for place, name in enumerate(page["shown"])
    ]
    found = []
    for parts in ([rows], [rows[:1001], rows[1001:]]):
        with Site(tmp_path / str(len(parts))) as site:
            for part in parts:
                site.topic.send(messages(part), partition=0)
                instance = site.start(refit=False)
                instance.run_for(20)
                instance.stop()
            found.append((ended(site.start(refit=False), site), load(site.state).version))
    assert found[0] == found[1]
    assert found[0][1] == 300


def test_a_few_rejects_are_no_problem_while_the_first_pages_wait(site, start):
    instance = start()
    site.topic.send(messages(SEARCHES.log[:200]) + [b"torn"] * 30)
    instance.run_for(5)
    assert (instance.view.counts.rejected["malformed"], instance.view.rejected_keys) == (30, {})
