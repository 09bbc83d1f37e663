"""Where records come from: the protocol of a source, files, and the built-in streams."""
