"""The formats that other programs read, and `oml.load`."""
