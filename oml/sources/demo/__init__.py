"""Built-in streams, so that oml can be tried with no data."""
