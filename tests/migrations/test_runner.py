import pytest

from oml.migrations.runner import OtherVersion, upgraded

STEPS = [lambda tree: tree | {"path": "a"}, lambda tree: tree | {"path": tree["path"] + "b"}]


@pytest.mark.parametrize(
    ("tree", "path"),
    [({}, "ab"), ({"version": 2, "path": "x"}, "xb"), ({"version": 3, "path": "x"}, "x")],
)
def test_only_the_steps_after_its_version_are_taken(tree, path):
    before = dict(tree)
    assert upgraded(tree, "thing", STEPS) == {"version": 3, "path": path}
    assert tree == before


@pytest.mark.parametrize("version", [0, 4, "2", None, True])
def test_any_other_version_is_named(version):
    with pytest.raises(OtherVersion, match=f"thing's version is {version!r}.* up to 3"):
        upgraded({"version": version}, "thing", STEPS)
