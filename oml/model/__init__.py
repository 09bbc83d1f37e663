"""One model: its learner, its totals, and the view of it that others read."""
