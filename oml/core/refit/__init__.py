"""Batch refits of a live model, and the evidence for adopting one."""
