"""The join by itself, against what is known of a made-up stream."""

import io

import numpy as np
import pytest

from oml.core.kinds import CLICKS, LABEL
from oml.events.batch import Batch
from oml.events.points import Points
from oml.join.join import Join, Rules
from oml.storage.snapshot import encode_snapshot, read_snapshot
from tests.join.records import batch_of, click, impression, page, plain

RULES = Rules(seconds=120.0, budget=1 << 30, keyed=False)
NAN = float("nan")


def restored(join):
    return Join.from_state(read_snapshot(io.BytesIO(encode_snapshot({}, join.state())))[1])


def run(records, size=10**9, stream=None, rules=RULES, restarts=False):
    """What closed as the records came, what closed at the end, and the join."""
    join, closed = Join(), []
    for start in range(0, len(records), size):
        closed += plain(join.add(batch_of(records[start : start + size]), rules, stream))
        join = restored(join) if restarts else join
    return closed, plain(join.flush(rules)), join


def traffic(count, seed=0, delays=(-30, 100), start=1e9):
    """Records in the order of their times, and the pages that they should make."""
    rng, records, wanted = np.random.default_rng(seed), [], []
    for number in range(count):
        time, hits = start + 2 * number, (rng.random(3) < 0.4).tolist()
        records.append(page(name := f"p{number}", time))
        for item in np.array(list("abc"))[hits].tolist():
            records += [click(name, time + rng.uniform(*delays), item)] * rng.integers(1, 3)
        wanted.append((name, "".join(i + "*" * hit for i, hit in zip("abc", hits, strict=True))))
    return sorted(records, key=lambda record: record[2]), wanted


def clicks_in(pages):
    return sum(results.count("*") for _, results in pages)


@pytest.mark.parametrize("stream", [None, "partition"])
def test_each_page_gets_its_clicks_once_though_they_come_early_or_twice(stream):
    records, wanted = traffic(600)
    closed, rest, join = run([click("nowhere", 1e9, "a"), *records], 97, stream)
    assert closed + rest == wanted
    assert len(rest) < 80
    assert join.counts() == {
        "waiting": 0,
        "matched": clicks_in(wanted),
        "unmatched": 1,
        "closed_early": 0,
    }


@pytest.mark.parametrize("stream", [None, "partition"])
@pytest.mark.parametrize("seed", range(3))
def test_cuts_and_restarts_leave_no_trace_even_with_late_clicks_and_absurd_times(stream, seed):
    records, _ = traffic(200, seed, delays=(-200, 300))
    rng = np.random.default_rng(seed)
    for at in rng.choice(len(records), 12):
        records[at] = (*records[at][:2], rng.choice([0, 4e9, NAN]), *records[at][3:])
    *whole, join = run(records, stream=stream)
    assert join.unmatched > 20
    for size, restarts in ((1, False), (7, True), (100, True)):
        *cut, other = run(records, size, stream, restarts=restarts)
        assert (cut, other.counts()) == (whole, join.counts())


@pytest.mark.parametrize("stream", [None, "partition"])
@pytest.mark.parametrize("time", [0, 4e9, 1e18])
def test_an_absurd_time_closes_nothing_and_holds_nothing_up(stream, time):
    records, wanted = traffic(400)
    records[300:300] = [page("odd", time), click("odd", time, "b"), click("none", time, "b")]
    closed, rest, join = run(records, 50, stream)
    assert ("odd", "ab*c") in closed
    assert [each for each in closed + rest if each[0] != "odd"] == wanted
    assert join.unmatched == 1


def test_one_absurd_record_in_a_quiet_partition_closes_nothing():
    join = Join()
    join.add(batch_of([page(f"p{n}", 1e9) for n in range(20)]), RULES, "busy")
    assert not len(join.add(batch_of([click("p0", 4e9, "a")]), RULES, "quiet"))
    assert not len(join.advance(RULES, holding=()))


def test_the_first_pages_after_a_long_pause_wait_for_their_clicks():
    (before, first), (after, second) = traffic(50), traffic(50, 1, start=2e9)
    after = [(each[0], f"later {each[1]}", *each[2:]) for each in after]
    closed, rest, _ = run(before + after, 10, "partition")
    assert [results for _, results in closed + rest] == [results for _, results in first + second]


def sides(records):
    return ([each for each in records if (each[3] == "q") == is_page] for is_page in (True, False))


@pytest.mark.parametrize("first", ["pages", "clicks"])
def test_a_backlog_on_one_side_loses_nothing(first):
    (records, wanted), join = traffic(500), Join()
    parts = dict(zip(("pages", "clicks"), sides(records), strict=True))
    (second,) = parts.keys() - {first}
    assert not len(join.add(batch_of(parts[first]), RULES, first, holding={second}))
    closed = plain(join.add(batch_of(parts[second]), RULES, second))
    assert len(closed) > 400
    assert closed + plain(join.flush(RULES)) == wanted


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("timed", [True, False])
def test_pages_and_clicks_may_be_in_files_of_their_own(order, timed):
    records, wanted = traffic(500)
    records = [(*each[:2], each[2] if timed else NAN, *each[3:]) for each in records]
    closed, rest, _ = run([each for side in list(sides(records))[::order] for each in side], 100)
    assert closed + rest == wanted


def test_clicks_whose_clock_is_hours_behind_still_count():
    records, wanted = traffic(500, delays=(0, 60))
    join, closed = Join(), []
    for start in range(0, len(records), 40):
        pages, clicks = sides(records[start : start + 40])
        clicks = [(*each[:2], each[2] - 5 * 3600, *each[3:]) for each in clicks]
        for stream, part in (("pages", pages), ("clicks", clicks)):
            if part:
                closed += plain(join.add(batch_of(part), RULES, stream, {"pages", "clicks"}))
    assert closed + plain(join.flush(RULES)) == wanted


def test_rows_of_impressions_make_a_page_in_any_order():
    rows = [impression("p", NAN, "c", 4), impression("r", NAN, "a", 1, clicked=True)]
    rows += [impression("p", NAN, "a", 1), impression("p", NAN, "b", 2)]
    rows += [impression("p", NAN, "b", 2, clicked=True), click("p", NAN, "c")]
    join = Join()
    join.add(batch_of(rows), RULES)
    assert join.waiting == 2
    pages = join.flush(RULES)
    assert plain(pages) == [("p", "ab*c*"), ("r", "a*")]
    assert (pages.position.tolist(), pages.kind.tolist()) == ([0, 1, 3, 0], [CLICKS] * 2)


def test_a_page_that_comes_twice_or_in_parts_is_one_page():
    records = [page("p", 1), page("p", 1), page("p", 9, "de"), click("p", 10, "e")]
    assert run(records)[1] == [("p", "abcde*")]


def test_searches_that_share_an_id_stay_apart():
    records = [page("s", 1, "ab", "boots"), page("s", 2, "cd", "hats"), click("s", 3, "d")]
    assert run(records)[1] == [("s", "ab"), ("s", "cd*")]


def test_a_click_on_what_was_not_shown_is_unmatched():
    _, rest, join = run([page("p", 1), click("p", 2, "z")])
    assert (rest, join.matched, join.unmatched) == ([("p", "abc")], 0, 1)


def test_with_a_model_per_key_a_click_finds_its_own_keys_page_or_needs_none():
    records = [page("p", 1, key=b"paris"), page("p", 1, key=b"rome"), page("r", 1, key=b"rome")]
    records += [click("p", 2, "a", b"rome"), click("r", 2, "b")]
    rest = run(records, rules=RULES._replace(keyed=True))[1]
    assert rest == [("p", "abc"), ("p", "a*bc"), ("r", "ab*c")]


def test_other_events_keep_their_places():
    label = Batch.of_points(LABEL, Points.of(np.ones((1, 2))), [])
    pages = [batch_of([page(f"p{n}", 1000 * time) for n in range(20)]) for time in (1, 2)]
    pages[1].page += np.uint64(2)
    kinds = Join().add(Batch.concat([pages[0], label, pages[1], label]), RULES, "partition").kind
    assert kinds.tolist() == [LABEL, *[CLICKS] * 20, LABEL]


def test_memory_is_bounded_and_what_closes_early_is_counted():
    rules, join, closed = RULES._replace(budget=200_000), Join(), []
    for start in range(0, 5000, 100):
        records = [page(f"p{n}", 1e9) for n in range(start, start + 100)]
        records += [click(f"p{start}", 1e9, "a"), click("none", 1e9, str(start))]
        closed += plain(join.add(batch_of(records), rules, "partition"))
        assert join.nbytes <= rules.budget
        assert sum(map(len, join.shelf.runs.values())) <= join.waiting + 100
    assert (join.closed_early, join.waiting) == (len(closed), 5000 - len(closed))
    assert closed == [(f"p{n}", "abc" if n % 100 else "a*bc") for n in range(len(closed))]
    assert join.unmatched > 40


def test_a_few_clocks_that_run_ahead_do_not_keep_their_neighbours_in_memory():
    join, closed = Join(), []
    for second in range(0, 3000, 20):
        records = [page(f"p{second}-{at}", 1e9 + second) for at in range(50)]
        records.append(page(f"ahead{second}", 1e9 + second + 3000, "xy"))
        closed += plain(join.add(batch_of(records), RULES, "partition"))
    assert sum(map(len, join.shelf.runs.values())) < 4 * join.waiting
    closed += plain(join.flush(RULES))
    assert len(set(closed)) == len(closed) == 150 * 51
    assert all((shown == "xy") == name.startswith("ahead") for name, shown in closed)
