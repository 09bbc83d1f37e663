"""From a topic's messages to models, rejects and dead letters."""

import json
import struct

import msgspec
import numpy as np
import pytest

from oml import load
from oml.errors import InputError, OmlError
from oml.service.stop import Stop
from oml.storage.dead_letters import DeadLetter
from tests.events.reading import text
from tests.service.inline import Site


def pairs(count, seed=0, dim=3):
    x, y = np.random.default_rng(seed).normal(size=(2, count, dim))
    d = (x - y) ** 2 @ np.arange(1, dim + 1)
    rows = zip(x.tolist(), y.tolist(), d.tolist(), strict=True)
    return [{"x": a, "y": b, "d": target} for a, b, target in rows]


def learned(folder, messages, step=None, **settings):
    """The view after these (key, value) messages, read `step` at a time."""
    with Site(folder, partitions=1) as site:
        site.topic.partitions[0] += messages
        instance = site.start(refit=False, **settings)
        instance.source.max_records = step or len(messages)
        instance.run_for(1)
        return instance.view


def matrices(view):
    return {name: model.metric.get_mahalanobis_matrix() for name, model in view.models.items()}


def assert_same(found, wanted):
    assert found.keys() == wanted.keys()
    for name in wanted:
        np.testing.assert_allclose(found[name], wanted[name], rtol=1e-9)


@pytest.mark.parametrize("every", [2, 40])
def test_events_keep_their_order_whichever_way_each_is_decoded(tmp_path, every):
    events = pairs(400)
    spellings = msgspec.msgpack.encode, lambda e: text(json.dumps(e)), lambda e: text([e])
    mixed = []
    for number, event in enumerate(events):
        if number % every == 0:
            mixed += [b"{", text(event | {"x": [1]}), text(event | {"d": -1}), None]
        mixed.append((text if number % every else spellings[number // every % 3])(event))
    view = learned(tmp_path / "mixed", [(None, value) for value in mixed[3:]])
    assert_same(matrices(view), matrices(learned(tmp_path, [(None, text(e)) for e in events])))
    rejected = {reason: count for reason, count in view.counts.rejected.items() if count}
    assert rejected == dict.fromkeys(
        ["malformed", "wrong_length", "negative_target"], 400 // every - 1
    )


@pytest.mark.parametrize("step", [7, None])
def test_interleaved_keys_learn_what_each_would_alone(tmp_path, step):
    streams = {"7": pairs(200, 1), "-8": pairs(200, 2), "9": pairs(200, 3, dim=2)}
    wanted = {
        key: matrices(learned(tmp_path / key, [(None, text(e)) for e in events]))["default"]
        for key, events in streams.items()
    }
    turns = [(key, events[number]) for number in range(200) for key, events in streams.items()]
    ways = {
        "text": ([(key.encode(), text(e)) for key, e in turns], {}),
        "long": ([(struct.pack(">q", int(k)), text(e)) for k, e in turns], {"key_format": "long"}),
        "field": ([(b"?", text(e | {"k": int(k)})) for k, e in turns], {"field": ("key=k",)}),
    }
    for way, (messages, settings) in ways.items():
        view = learned(tmp_path / way, messages, step, model_per_key=True, **settings)
        assert_same(matrices(view), wanted)


def test_a_reject_has_its_own_bytes_its_place_and_the_key_from_its_field(tmp_path):
    good, bad = pairs(1)[0] | {"shop": "north"}, {"x": [1], "y": ["a"], "d": 1, "shop": "south"}
    messages = [(None, text(good)), (None, text([good, bad, pairs(1)[0]]))]
    view = learned(tmp_path, messages, model_per_key=True, field=("key=shop",))
    first, second = view.counts.recent_rejects
    assert first == DeadLetter(
        first.time,
        first.origin,
        1,
        1,
        "wrong_type",
        "y[0] holds text, not a number",
        b"south",
        text(bad),
    )
    assert (second.reason, view.models["north"].events) == ("missing_key", 2)


def test_a_model_hears_of_its_rejects_however_the_stream_is_cut(tmp_path):
    values = [text(event) for event in pairs(300)]
    values[200::2] = [b"{", text(pairs(1, dim=2)[0])] * 25
    messages = [(b"a", value) for value in [b"{", *values]]
    views = [learned(tmp_path / str(n), messages, n, model_per_key=True) for n in (1, 13, 400)]
    problems = [[(p.name, p.since_event) for p in v.models["a"].health.problems] for v in views]
    assert problems[0] == problems[1] == problems[2]
    assert [name for name, _ in problems[0]] == ["rejecting"]


@pytest.mark.parametrize("width", ["float16", "float64"])
def test_raw_vectors_of_another_width_are_not_misread(tmp_path, width):
    def raw(event):
        points = {role: np.array(event[role], width).tobytes() for role in "xy"}
        return None, msgspec.msgpack.encode(event | points)

    messages = list(map(raw, pairs(20, dim=32)))
    view = learned(tmp_path / "guessed", messages)
    assert not view.models
    assert f"--vector-type {width}" in view.counts.recent_rejects[0].detail
    model = learned(tmp_path, messages, vector_type=width).models["default"]
    assert (model.metric.dim, model.events) == (32, 20)


@pytest.fixture
def shop(tmp_path):
    """The file and the vectors of 200 items, and pages whose clicks go by one feature."""
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(200, 32)).astype("f4")
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    np.savez(path := tmp_path / "items.npz", ids=[f"i{n}" for n in range(200)], vectors=vectors)
    pages = []
    for query, *shown in (rng.permutation(200)[:7].tolist() for _ in range(300)):
        gaps = np.abs(vectors[shown, 0] - vectors[query, 0])
        pages.append((query, shown, int(gaps.argmin())))
    return str(path), vectors, pages


def written(pages, clicked, result="i{}".format):
    records = (
        {"x": f"i{query}", "shown": list(map(result, shown)), "clicked": clicked(shown, at)}
        for query, shown, at in pages
    )
    return [(None, text(record)) for record in records]


def test_each_way_to_write_clicks_gives_the_same_model(tmp_path, shop):
    path, _, pages = shop
    logs = {
        "positions": (written(pages, lambda _, at: [at]), {}),
        "mask": (written(pages, lambda _, at: [int(n == at) for n in range(6)]), {}),
        "objects": (written(pages, lambda s, at: f"i{s[at]}", lambda n: {"id": f"i{n}"}), {}),
        "from 1": (written(pages, lambda _, at: [at + 1]), {"clicked_as": "positions-from-1"}),
    }
    views = [
        learned(tmp_path / name, log, 70, vectors=path, **own) for name, (log, own) in logs.items()
    ]
    assert views[0].models["default"].verdict.name == "better"
    for view in views[1:]:
        np.testing.assert_equal(matrices(view), matrices(views[0]))


def test_pages_that_turn_out_to_count_from_1_are_not_saved(site, shop):
    path, _, pages = shop
    site.topic.partitions[0] += written(pages, lambda _, at: [at + 1])
    with site.start(vectors=path) as stopping:
        stopping.source.max_records = 3
        with pytest.raises(InputError, match="--clicked-as positions-from-1"):
            stopping.service.run(Stop())
        assert stopping.publisher.counts.events > 0
    with pytest.raises(OmlError, match="no model"):
        load(site.state)
    after = site.start(vectors=path, clicked_as="positions-from-1", refit=False)
    after.run_for(1)
    assert after.view.models["default"].events == len(pages)


def test_zero_vectors_among_embeddings_are_counted_and_reported(tmp_path, shop, caplog):
    _, vectors, pages = shop
    vectors[7] = 0
    records = (
        {"x": vectors[query].tolist(), "shown": vectors[shown].tolist(), "clicked": [at]}
        for query, shown, at in pages
    )
    view = learned(tmp_path / "state", [(None, text(record)) for record in records])
    assert view.counts.zero_points == sum(7 in [query, *shown] for query, shown, _ in pages) > 0
    assert caplog.text.count("vectors that are all zero") == 1
