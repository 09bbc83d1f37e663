"""The rows of the array that says what the learner made of each event before it learned it."""

PREDICTED, TARGET, BASELINE, PRIOR, REPEAT = range(5)
"""The served squared distance; d, or the bound in force; scaled Euclidean distance; the squared
distance under the prior, on some scale; and one of the values below."""
ROWS = 5
OWED = PRIOR
"""Until the event is scored, that row holds how much younger the learner is to be: going over known
events shortens its steps only until most events are new again."""

FRESH, SKIPPED, LAPPED = range(3)
"""New evidence; a repeat that is only scored; or one that is learned, in a pass over all data."""
