"""The learner that fits squared distances, and what it keeps beside its matrix."""
