from tests.object_store import bucket, object_store  # noqa: F401
