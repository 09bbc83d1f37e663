"""What is said of fields that make no event."""

import pytest

from oml.events.hints import record_hint, table_hint
from oml.events.layout import Mismatch, lay_out


def suggested(header):
    return table_hint(header.split()).partition("perhaps: ")[2]


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("similarity_score", " --field score=similarity_score"),
        ("Rating", " --field score=Rating"),
        ("clicked", " --similar-column clicked"),
        ("is_duplicate", " --similar-column is_duplicate"),
        ("trip_miles", " --d-column trip_miles --plain-distances"),
        ("dissimilarity", " --d-column dissimilarity --plain-distances"),
    ],
)
def test_feedback_is_suggested_in_the_direction_that_its_name_gives(name, flags):
    assert suggested(f"text1 text2 {name}") == f"--x-columns text1 --y-columns text2{flags}"


@pytest.mark.parametrize(
    "name", ["value", "rank", "district", "mismatch", "distance_score", "inverse_distance"]
)
def test_no_direction_is_guessed(name):
    assert suggested(f"text1 text2 {name}").endswith("--y-columns text2, and one of those")
    for value in (1.5, True):
        assert "Perhaps" not in record_hint({"a": [1], "b": [2], name: value}, None)


def test_a_true_difference_is_not_taken_for_a_match():
    assert "Perhaps" not in record_hint({"a": [1], "b": [2], "diff": True}, None)


def test_a_row_for_each_result_gets_the_roles_of_an_impression_and_no_other_advice():
    assert table_hint(["page_id", "query_id", "item_id", "position", "clicked"]) == (
        "\nFor this file, perhaps: --field page=page_id --field x=query_id --field item=item_id "
        "--field position=position --field clicked=clicked"
    )


@pytest.mark.parametrize(
    ("record", "flags"),
    [
        ({"query_id": "p", "user_query": "q", "query_response_hit_ids": ["a"]}, "--shape ubi"),
        ({"action_name": "click", "query_id": "p", "event_attributes": {}}, "--shape ubi"),
        ({"event": "ranking", "id": "p", "items": []}, "--shape metarank"),
        (
            {"query": "q", "pos": ["a"], "neg": ["b"]},
            "--field x=query --field near=pos --field far=neg",
        ),
    ],
)
def test_the_records_of_other_tools_are_known(record, flags):
    assert record_hint(record, None).endswith(f"Perhaps: {flags}")


@pytest.mark.parametrize("table", [True, False])
@pytest.mark.parametrize("header", ["sentence1 sentence2 label", "premise hypothesis label"])
def test_with_vectors_two_fields_and_a_label_could_be_a_pair(header, table):
    first, second, _ = names = header.split()
    with pytest.raises(Mismatch, match=f"could be a pair.*{first}.*{second}"):
        lay_out(names, {}, ids=True, table=table)
    assert lay_out(["item_id", "title", "label"], {}, ids=True).roles["x"] == (("item_id",),)


def test_two_ids_and_their_feedback_are_a_pair():
    flags = suggested("query-id corpus-id score")
    assert flags == "--x-columns query-id --y-columns corpus-id --field score=score"


@pytest.mark.parametrize(("header", "role"), [("a b c", "no x"), ("x other", "no y, near")])
def test_the_role_that_is_missing_is_named(header, role):
    with pytest.raises(Mismatch, match=role):
        lay_out(header.split(), {})
