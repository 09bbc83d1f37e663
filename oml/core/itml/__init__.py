"""Batch ITML: the paper's problem 4.5, solved to its optimum."""
