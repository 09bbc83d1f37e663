"""Kafka as a source, and as a destination for `oml produce` and dead letters."""
