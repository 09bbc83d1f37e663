"""The names of a learner's running values. They are keys of the stored format: never rename one."""

import numpy as np

_COUNTS = (
    "dim",
    "events",  # events given to `learn`
    "clock",  # events that went through the update, or through it again; blocks are cut by it
    "skipped",  # the repeats among those of this block
    "next_check",  # the clock at which A and B are next verified
    "next_milestone",  # the events at which the served matrix is next added to its mean
    "mean_events",  # events behind that mean
    "capped_steps",
    "held_steps",
    "drift_resets",
    "repairs",
    "adoptions",
    "inequalities",  # similar and dissimilar events
    "target_count",  # events behind `typical`
    "baseline_count",  # events behind the baseline's means
    "baseline_misses",  # events in a row that the baseline missed by a large factor
    "unjoined",  # features that have no scale yet
    "run",  # events in a row that were far from the usual scale
    "outsized",  # events behind the features' `excess`
    "window",  # events behind the running means
    "drift_count",  # events behind the drift detector's means
    "evidence_count",  # events behind the features' `evidence`
    "revive",  # the feature whose weight is to be raised
    "due",  # the sum of the chores that wait for the end of the block
    "paper",  # 1 under the paper's rule
    "fixed_bounds",  # 1 if the user gave u and ℓ
)
_REALS = (
    "unit",  # the user's d that is 1 inside
    "share",  # auto: the size of uᵢ for a feature that joins; paper: A₀'s diagonal
    "ceiling",  # κ
    "eta",
    "eta_min",
    "max_squared_norm",
    "typical",  # the mean target, in the user's units
    "near",  # u, as a multiple of `typical` unless it is fixed
    "far",  # ℓ, likewise
    "baseline_product",  # mean ‖z‖²·d
    "baseline_power",  # mean ‖z‖⁴
    "age",  # events since the start or the last drift
    "power",  # mean p²
    "norm_power",  # mean ‖u‖⁴
    "error",  # mean |p − d|
    "noise",  # mean (p − d)²
    "gain",  # the served matrix is this times the average
    "gain_product",
    "gain_power",
    "lead_product",  # the regression of the served error on the iterate's lead
    "lead_power",
    "lead_spread",
    "drift_mean",
    "drift_variance",
    "drift_sum",
    "run_log_target",
    "run_log_predicted",
    "overlap_power",
    "outsized_sum",  # the cumulative sum that finds features in a new unit; below 0 it rests
    "spike_target",  # that of the event in the features' `spike`
    "exact_share",  # the recent share of events that carry a d
    "flag_noise",  # the mean squared violation of inequalities; `exact_noise` is its like
    "exact_noise",
    "flag_credit",  # among events with a d, an inequality is learned whenever this reaches 1
    "passed_share",  # the share of events that are passed over for that reason
)
SCALARS = np.dtype(
    [(name, np.int64) for name in _COUNTS] + [(name, np.float64) for name in _REALS], align=True
)

# Chores need a factorisation or are rare, so the compiled loop leaves them to Python.
CHECK, REBUILD, JOIN, DRIFT, RESCALE, REVIVE, SHRINK, MILESTONE, TAME = (1 << n for n in range(9))

# The rows of the array that holds one value a feature.
FEATURE_ROWS = (
    "root",  # u = root · z; zero until the feature has joined
    "join_count",
    "join_power",
    "join_log",  # Σ log zᵢ²
    "spike",  # uᵢ² of an event that was predicted far too high
    "suspicion",  # by what factor the feature's weight was too high for such an event, or 0
    "excess",  # Σ log of how far uᵢ² was above the usual, in a run of outsized events
    "evidence",  # these five decide on a revival
    "spread",
    "curvature",
    "overlap",
    "slope",
)
ROOT, JOIN_COUNT, JOIN_POWER, JOIN_LOG, SPIKE, SUSPICION, EXCESS = range(7)
EVIDENCE, SPREAD, CURVATURE, OVERLAP, SLOPE = range(7, len(FEATURE_ROWS))
