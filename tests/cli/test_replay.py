"""`oml replay`, `inspect`, `rollback` and `demo`, as real processes with no broker."""

import json
import signal
import subprocess
import sys

import numpy as np
import pytest

from oml import load
from tests.streams import encoded, events, target_sum, write_lines


@pytest.fixture
def replay(oml, tmp_path):
    def run(some, *flags, name="events.jsonl", state="state", **expect):
        return oml("replay", write_lines(tmp_path / name, some), "--state", state, *flags, **expect)

    return run


def test_a_replay_learns_only_what_is_new_and_is_repeatable_with_refits(oml, replay, tmp_path):
    good, other = events(6000), events(500, seed=1)
    assert "Better than" in replay(good[:2500], "--snapshot-every-events", 333).stdout
    assert "Learned 0 events" in replay(good[:2500]).stdout
    assert "Learned 3,500 events" in replay(good).stdout
    replay(other, name="other.jsonl")
    replay(good + other, state="at-once")

    model, at_once = (oml.inspect(state)["models"]["default"] for state in ("state", "at-once"))
    assert model["events"] == 6500
    assert model["target_sum"] == pytest.approx(target_sum(good + other), rel=1e-12)
    assert sum(model["refits"].values()) >= 2
    assert model["refits"] == at_once["refits"]
    assert 0 < model["regret"]["lower"] == model["regret"]["upper"] < model["loss"]
    matrices = (load(tmp_path / name).get_mahalanobis_matrix() for name in ("state", "at-once"))
    np.testing.assert_allclose(*matrices, rtol=1e-9)


def test_the_summary_names_problems_and_ends_with_the_verdict_that_inspect_gives(oml, replay):
    similarities = [event | {"k": "a", "d": 1 / event["d"]} for event in events(1000)]
    broken = [{"k": "b", "x": [1], "y": [2], "d": -1}] * 50
    done = replay(similarities + broken, "--model-per-key", "--key-field", "k")
    *_, advice, problems, verdict = done.stdout.splitlines()
    assert advice.startswith("In model 'a', d falls") and "`score`" in advice
    assert problems.startswith("Problems: 'b' (rejecting).")
    model = oml.inspect()["models"]["a"]
    assert verdict == f"Model 'a', 1,000 events. {model['verdict_sentence']}"
    assert model["verdict"] in ("worse", "no_better")


def test_an_invalid_first_event_does_not_shape_the_model(oml, replay):
    replay([{"x": [1], "y": [2], "d": -1}, {"x": [1], "y": [1, 2], "d": 1}, *events(10)])
    report = oml.inspect()
    assert (report["rejected"], report["models"]["default"]["events"]) == (2, 10)


def test_a_valid_first_event_of_the_wrong_width_is_reported_loudly(replay):
    odd_first = [{"x": [1], "y": [2], "d": 1}, *events(1000)]
    log = replay(odd_first, status=4).stderr
    assert "NEARLY EVERYTHING IS REJECTED: 1000 of the last 1001" in log
    assert "line 2 (wrong_length): x has 4 features, not 1" in log
    assert len(log.splitlines()) < 10
    assert "Learned 1,000" in replay(odd_first, "--dim", 4, state="second").stdout


@pytest.mark.parametrize(("broken", "status"), [({"clicked": [7]}, 4), ({"x": [1, 2]}, 0)])
def test_a_replay_fails_if_it_rejects_most_pages_that_have_a_click(replay, broken, status):
    page = {"x": [0], "shown": [[1], [2]], "clicked": []}
    done = replay(
        [page] * 100 + [page | {"clicked": [0]}] * 5 + [page | broken] * 20, status=status
    )
    assert "Learned 105 events; rejected 20" in done.stdout
    assert ("20 events against 5 learned" in done.stderr) == bool(status)


def test_a_file_that_was_rejected_whole_says_how_to_read_it_with_the_right_flag(replay):
    some = [{"x": each["x"], "y": each["y"], "cost": each["d"]} for each in events(20)]
    assert "odd first event" not in replay(some, status=4).stderr
    assert "add --as-new" in replay(some, "--field", "d=cost", status=4).stderr
    assert "Learned 20 events" in replay(some, "--field", "d=cost", "--as-new").stdout


@pytest.mark.parametrize("some", [[], [{"x": [1], "y": [2]}]])
def test_a_replay_that_learns_nothing_fails(replay, some):
    assert "ERROR" in replay(some, status=4).stderr


@pytest.mark.parametrize(
    "flags", [["--rule", "paper"], ["--dim", 3], ["--features", "a,b,c,d"], ["--model-per-key"]]
)
def test_settings_that_contradict_the_state_are_refused(oml, replay, flags):
    replay(events(10))
    assert "contradict" in replay(events(20), *flags, status=3).stderr
    assert oml.inspect()["records"] == 10


def test_a_damaged_snapshot_is_set_aside_and_its_events_learned_again(oml, replay, tmp_path):
    good = events(1000)
    replay(good, "--snapshot-every-events", 300, "--no-refit")
    expected = load(tmp_path / "state").get_mahalanobis_matrix()
    newest = max((tmp_path / "state").rglob("*.snapshot"))
    data = bytearray(newest.read_bytes())
    data[data.index(b'"records"')] ^= 4  # some of a ZIP's own fields are never read
    newest.write_bytes(data)

    assert "damaged" in oml("inspect", "state").stdout
    assert "set aside" in replay(good, "--no-refit").stderr
    assert oml.inspect()["models"]["default"]["events"] == 1000
    np.testing.assert_allclose(load(tmp_path / "state").get_mahalanobis_matrix(), expected, 1e-9)

    for path in (tmp_path / "state").rglob("*.snapshot"):
        path.write_bytes(path.read_bytes()[:-1])
    assert "No snapshot" in replay(good, status=3).stderr


def test_a_model_per_key_has_limits_and_keeps_keys_as_text(oml, replay, tmp_path):
    keys = {"../../escape": 2, "a\x1b[2J\nb": 3, "third": 2}
    some = [event | {"k": key} for key, dim in keys.items() for event in events(5, dim)]
    flags = "--model-per-key", "--key-field", "k", "--max-models", 2
    done = replay([*some, *events(1)], *flags)
    report = oml.inspect()
    assert {key: model["dim"] for key, model in report["models"].items()} == dict(
        [*keys.items()][:2]
    )
    assert report["rejected_by_reason"] == {"too_many_models": 5, "missing_key": 1}
    assert load(tmp_path / "state", "../../escape").dim == 2
    assert "\x1b" not in done.stdout + done.stderr + oml("inspect", "state").stdout
    assert not list(tmp_path.parent.rglob("escape*"))

    small = "--model-per-key", "--key-field", "k", "--max-memory-mb", 0.001
    assert "--max-memory-mb" in replay(some, *small, state="small", status=4).stderr


def test_a_quiet_pipe_is_saved_by_time_and_holds_the_directory(oml, replay):
    piped = oml.start("replay", "-", "--state", "state", "--snapshot-every-seconds", 0.1)
    piped.process.stdin.write(b"\n".join(encoded(events(100))) + b"\n")
    piped.process.stdin.flush()
    piped.until_events(100).until(lambda: not piped.metric("oml_unsaved_events"))
    assert oml.inspect()["records"] == 100
    assert "in use" in replay(events(5), status=75).stderr
    assert "in use" in oml("rollback", "state", status=75).stderr
    assert piped.stop(signal.SIGINT) == 0


def test_rollback_steps_back_and_the_file_is_relearned_or_skipped(oml, replay):
    good = events(400)
    flags = "--snapshot-every-events", 100, "--snapshot-keep", 20
    replay(good, *flags)
    oml("rollback", "state", "--dry-run")
    oml("rollback", "state")
    oml("rollback", "state")
    assert oml.inspect()["records"] == 200
    assert "Learned 200" in replay(good, *flags).stdout

    oml("rollback", "state", "--to", "1-1", "--skip-to", "1-3")
    replay(good, *flags)
    model = oml.inspect()["models"]["default"]
    assert model["target_sum"] == pytest.approx(target_sum(good[:100] + good[300:]))
    assert "1-1" in oml("rollback", "state", "--to", "9-9", status=2).stderr
    assert "that old" in oml("rollback", "state", "--before", "2001-01-01", status=3).stderr


def test_a_model_can_start_from_an_earlier_one(oml, replay):
    replay(events(3000))
    replay(events(200, seed=1), "--prior", "state", state="warm")
    replay(events(200, seed=1), state="cold")
    warm, cold = (oml.inspect(state)["models"]["default"]["loss"] for state in ("warm", "cold"))
    assert warm < cold / 2


def test_a_saved_state_can_be_queried_with_no_source(oml, replay, tmp_path):
    replay(events(300))
    server = oml.start("serve", "state").until_ready()
    answer = json.loads(server.get("/v1/metric")[1])
    assert (answer["source"], answer["version"]) == ("snapshot", load(tmp_path / "state").version)
    replay(events(400, seed=1), name="more.jsonl")  # it does not hold the directory
    server.until(lambda: json.loads(server.get("/v1/metric")[1])["version"] >= 700)
    assert server.stop() == 0


def test_logs_can_be_json_down_to_the_last_error(replay):
    done = replay([{"x": "bad"}], "--log-format", "json", status=4)
    levels = [json.loads(line)["level"] for line in done.stderr.splitlines()]
    assert levels[-2:] == ["warning", "error"]


def test_a_table_that_needs_flags_gets_them_on_a_line_to_copy(oml, tmp_path):
    (tmp_path / "trips.csv").write_text("from_lat,from_lon,to_lat,to_lon,distance\n1,2,3,4,5\n")
    lines = oml("replay", "trips.csv", "--state", "state", status=4).stderr.splitlines()
    assert lines[-1].startswith("    For this file, perhaps: --x-columns from_lat")


def test_names_print_in_an_ascii_locale(oml, replay):
    replay([event | {"k": "größe"} for event in events(5)], "--model-per-key", "--key-field", "k")
    assert "gr\\xf6\\xdfe" in oml("inspect", "state", env={"PYTHONIOENCODING": "ascii"}).stdout


def test_missing_things_are_named(oml):
    assert "--brokers is required" in oml("run", status=2).stderr
    assert "not a directory" in oml("inspect", "nowhere", status=3).stderr
    assert "nothing.csv" in oml("replay", "nothing.csv", "--state", "s", status=4).stderr


def test_the_demo_shows_learning_a_drift_a_snapshot_and_a_refit(oml):
    demo = oml.start("demo", "--rate", 4000)
    for words in ("/metrics", "snapshot saved", "refit: ", "drift: ", "recovered"):
        demo.until(lambda words=words: words in demo.log, words)
    assert demo.metric("oml_loss_total") < demo.metric("oml_baseline_loss_total") / 2
    assert demo.stop(signal.SIGINT) == 0


def test_the_demo_keeps_out_of_the_service_that_the_environment_describes(oml, tmp_path):
    env = {"OML_STATE": "real", "OML_DIM": "3", "OML_BROKERS": "127.0.0.1:1", "OML_TOPIC": "real"}
    assert oml.start("demo", env=env).until_events(100).stop() == 0
    assert not (tmp_path / "real").exists()


def test_a_stop_does_not_wait_for_the_learner_to_compile(oml, tmp_path):
    cache = tmp_path / "cache"
    demo = oml.start("demo", env={"NUMBA_CACHE_DIR": str(cache)})
    demo.until(lambda: "Status page" in demo.log)
    assert demo.stop() == 0
    assert not list(cache.rglob("*run*.nbc"))


def test_help_imports_nothing_slow():
    code = "import sys, oml.cli.main; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"numpy", "numba", "kafka", "starlette"} & set(loaded.stdout.split())
