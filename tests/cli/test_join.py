"""Searches and clicks in files, through `oml replay` and `oml evaluate` in this process."""

import csv
import json
import random
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from pyarrow import parquet

from oml import load
from oml.cli.evaluate import evaluate_file
from oml.cli.inspect import show_state
from oml.cli.replay import replay_file
from oml.config.settings import Settings
from oml.errors import InputError
from oml.service.stop import Stop
from tests.service.searches import Searches

SEARCHES = Searches(1200)


class Folder:
    def __init__(self, path):
        self.path, self.vectors = path, SEARCHES.save_vectors(path)

    def write(self, name, records):
        with (self.path / name).open("a") as file:
            file.writelines(json.dumps(record) + "\n" for record in records)
        return str(self.path / name)

    def settings(self, **given):
        return Settings(state=str(self.path / "state"), vectors=self.vectors, refit=False, **given)

    def replay(self, name, records=(), **settings):
        replay_file(self.write(name, records), self.settings(**settings))
        return self

    def model(self, name="default"):
        metric = load(self.path / "state", name)
        order = metric.rank(
            SEARCHES.vectors[300], SEARCHES.vectors[:200], SEARCHES.ids[:200], "i300"
        )
        return metric.version, metric.get_mahalanobis_matrix().tolist(), order.tolist()


@pytest.fixture(scope="module", autouse=True)
def without_signals():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Stop, "on_signals", lambda stop: stop)
        yield


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return Folder(tmp_path_factory.mktemp("clean")).replay("log", SEARCHES.whole)


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


def test_a_file_that_grows_loses_no_click_and_is_learned_whole_each_time(folder, clean, capsys):
    for part in (SEARCHES.log[:40], SEARCHES.log[40:1500], [], SEARCHES.log[1500:]):
        folder.replay("log", part)
        pages = (folder.path / "log").read_text().count("shown")
        assert load(folder.path / "state").version == pages
    assert folder.model() == clean.model()
    capsys.readouterr()
    show_state(str(folder.path / "state"), as_json=True)
    counts = json.loads(capsys.readouterr().out)["join"]
    assert (counts["waiting"], counts["matched"], counts["unmatched"]) == (
        0,
        len(SEARCHES.clicks),
        0,
    )


@pytest.mark.parametrize("order", [("pages", "clicks"), ("clicks", "pages")])
def test_pages_and_clicks_in_files_of_their_own(folder, clean, order):
    for side in order:
        folder.replay(side, getattr(SEARCHES, side))
    assert folder.model() == clean.model()


def test_a_model_per_key_goes_back_too(folder, clean):
    keyed = [record | {"shop": "paris"} for record in SEARCHES.log]
    for part in (keyed[:1000], keyed[1000:]):
        folder.replay("log", part, model_per_key=True, field=("key=shop",))
    assert folder.model("paris")[0] == 1200


def ubi(record):
    at = {"timestamp": datetime.fromtimestamp(record["time"], UTC).isoformat()}
    at["query_id"] = record["page"]
    if "click" not in record:
        yield at | {"user_query": record["x"], "query_response_hit_ids": record["shown"]}
        where = {"object": {"object_id": record["shown"][0]}, "position": {"ordinal": 1}}
        yield at | {"action_name": "impression", "event_attributes": where}
    else:
        where = {"object": {"object_id": record["click"]}, "position": {"xy": {"x": 1, "y": 2}}}
        yield at | {"action_name": "click", "user_query": "", "event_attributes": where}


def metarank(record):
    at = {"timestamp": str(int(1000 * record["time"])), "user": "u", "id": "any"}
    if "click" not in record:
        fields = [{"name": "source", "value": "search"}, {"name": "query", "value": record["x"]}]
        items = [{"id": name, "relevancy": 1.0} for name in record["shown"]]
        yield at | {"event": "ranking", "id": record["page"], "fields": fields, "items": items}
        yield at | {"event": "item", "item": "i1", "fields": [{"name": "title", "value": "Hat"}]}
    else:
        yield at | {
            "event": "interaction",
            "type": "click",
            "ranking": record["page"],
            "item": record["click"],
        }


@pytest.mark.parametrize("shape", [ubi, metarank])
def test_public_formats_give_the_clean_model(folder, clean, shape, capsys):
    records = [each for record in SEARCHES.log for each in shape(record)]
    with pytest.raises(InputError, match=f"--shape {shape.__name__}"):
        folder.replay("log", records)
    assert folder.replay("log", shape=shape.__name__, as_new=True).model() == clean.model()
    assert "Skipped 1,200 records" in capsys.readouterr().out


def test_a_row_for_each_impression_gives_the_clean_model(folder, clean, caplog):
    with (folder.path / "rows.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["request", "query", "sku", "rank", "hit"])
        for number, page in enumerate(SEARCHES.whole):
            rows = enumerate(page["shown"])
            table.writerows(
                [number, page["x"], sku, at + 1, int(at in page["clicked"])] for at, sku in rows
            )
    roles = "page=request", "x=query", "item=sku", "position=rank", "clicked=hit"
    assert folder.replay("rows.csv", field=roles).model() == clean.model()
    assert "in pieces" not in caplog.text


@pytest.mark.parametrize("shuffled", [False, True])
def test_rows_that_lie_further_apart_than_the_wait_are_named_once(folder, caplog, shuffled):
    rows = [
        f"{number},{page['x']},{item},{at},{int(at in page['clicked'])}\n"
        for number, page in enumerate(Searches(6000).whole)
        for at, item in enumerate(page["shown"])
    ]
    random.Random(0).shuffle(rows if shuffled else [])
    (folder.path / "rows.csv").write_text("".join(["page,x,item,position,clicked\n", *rows]))
    folder.replay("rows.csv", join_seconds=2)
    assert caplog.text.count("learned in pieces. Sort the log") == shuffled


def test_evaluate_joins_too(folder, clean, capsys):
    later, answers = Searches(600, apart=2.0), []
    for name in ("whole", "log"):
        path = folder.write(name, getattr(later, name))
        capsys.readouterr()
        evaluate_file(str(clean.path / "state"), path, folder.settings(), "default", as_json=True)
        answers.append(json.loads(capsys.readouterr().out))
    assert answers[0] == answers[1]
    assert answers[0]["events"] > 0


def write_table(path, records):
    """With a column for each field that any record has. In CSV, what is nested is JSON."""
    names = list(dict.fromkeys(name for record in records for name in record))
    if path.suffix == ".parquet":
        parquet.write_table(pa.table({n: [each.get(n) for each in records] for n in names}), path)
        return
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(names)
        for cells in ([record.get(name) for name in names] for record in records):
            table.writerow(json.dumps(c) if isinstance(c, list | dict) else c for c in cells)


@pytest.mark.parametrize("name", ["log.parquet", "log.csv"])
@pytest.mark.parametrize("shape", [ubi, metarank])
def test_public_formats_exported_as_tables(folder, clean, shape, name):
    write_table(folder.path / name, [each for record in SEARCHES.log for each in shape(record)])
    assert folder.replay(name, shape=shape.__name__).model() == clean.model()


@pytest.mark.parametrize("suffix", [".parquet", ".csv"])
def test_a_table_of_clicks_and_one_of_pages(folder, clean, suffix):
    for side in ("clicks", "pages"):
        write_table(folder.path / (side + suffix), getattr(SEARCHES, side))
        folder.replay(side + suffix)
    assert folder.model() == clean.model()
