import pytest

from tests.object_store import bucket, object_store  # noqa: F401
from tests.service.inline import Site


@pytest.fixture
def site(tmp_path):
    with Site(tmp_path / "state") as made:
        yield made
