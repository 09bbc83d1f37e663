"""The kinds of event, as int8 values. The first three constrain a pair; signs are the paper's δ."""

EXACT = 0
"""zᵀAz should equal the event's d."""
SIMILAR = 1
"""zᵀAz should be at most the upper bound u."""
DISSIMILAR = -1
"""zᵀAz should be at least the lower bound ℓ."""
TRIPLET = 2
"""x is closer to `near` than to `far`."""
CLICKS = 3
"""x is closer to the results that were clicked than to the others that were shown."""
SCORE = 4
"""A pair with a higher score is closer."""
LABEL = 5
"""x is closer to points with its label than to others."""

NAMES = ("d", "similar", "triplet", "clicks", "score", "label")
"""What users call each kind, by its absolute value."""
