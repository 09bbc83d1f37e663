"""Trying the kernel's metric against the linear one, on events that neither has learned."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import exp, sqrt

import numpy as np

from oml.core.arrays import Floats
from oml.core.feedback import Feedback
from oml.core.kinds import CLICKS, DISSIMILAR, EXACT, LABEL, SCORE, SIMILAR, TRIPLET
from oml.core.metric import Metric
from oml.core.ranking.seen import fingerprints, first_sightings
from oml.core.rbf.sample import Sample

MEMORY = 2048
"""A lead fades by a factor of e over this many events."""
SURE = 3.0
"""The kernel is served from a lead of this many standard errors, until it has none."""
_LEAST, _MOST = -1.0, 6.0  # a lead is kept within these, so that the past is soon outweighed
_USUAL, _WILD = 0.9, 4.0  # errors count up to _WILD times this quantile of their block's


@dataclass(frozen=True)
class Lead:
    """What the kernel has lately gained over the linear metric."""

    total: float = 0.0
    variance: float = 0.0
    wins: bool = False

    @property
    def score(self) -> float:
        """In standard errors."""
        return self.total / sqrt(self.variance + 1)

    def after(self, gains: Floats) -> "Lead":
        kept = exp(-len(gains) / MEMORY)
        variance = kept**2 * self.variance + float(gains @ gains)
        error = sqrt(variance + 1)
        score = min(max((kept * self.total + float(gains.sum())) / error, _LEAST), _MOST)
        return Lead(score * error, variance, score > (0 if self.wins else SURE))


def error_gains(events: Feedback, linear: Metric, kernel: Metric) -> Floats:
    """For each d, how much less the kernel's squared error in plain distance is."""
    pairs = events[events.kind == EXACT]
    theirs, ours = (
        (np.sqrt(metric.squares(pairs.x, pairs.others)) - np.sqrt(pairs.value)) ** 2
        for metric in (linear, kernel)
    )
    usual = np.quantile(theirs + ours, _USUAL)
    return np.clip(theirs - ours, -_WILD * usual, _WILD * usual) / (usual or 1)


def without_bots(events: Feedback) -> Feedback:
    """So that no one query or item makes a lead: of a block's pages, only a query's first counts,
    and none with a click on an item that is clicked on another."""
    if events.chosen is None or not (pages := events.kind == CLICKS).any():
        return events
    clicks = np.flatnonzero(events.chosen & pages[events.owners])
    items = fingerprints(events.others[clicks])
    _, item, counts = np.unique(items, return_inverse=True, return_counts=True)
    kept = ~pages | first_sightings(fingerprints(events.x))
    kept[events.owners[clicks[counts[item] > 1]]] = False
    return events[kept]


def right_shares(events: Feedback, sample: Sample, metrics: Sequence[Metric]) -> Floats:
    """A row for each metric: the share of comparisons that it puts in the right order.

    No event is in two columns, so the columns are independent evidence.
    """
    own = np.stack([m.squares(events.x[events.owners], events.others) for m in metrics])
    firsts = events.counts.cumsum() - events.counts  # of each event's others
    nearer, further = _pairs_in_order(events)
    shares = [_right(own[:, firsts[nearer]], own[:, firsts[further]])]

    if DISSIMILAR not in events.kind:  # a match is nearer than the partner of another
        matches = np.flatnonzero(events.kind == SIMILAR)
        first, second = matches[:-1:2], matches[1::2]
        x, strangers = events.x[first], events.others[firsts[second]]
        far = np.stack([metric.squares(x, strangers) for metric in metrics])
        shares.append(_right(own[:, firsts[first]], far))

    for event in np.flatnonzero((events.kind == TRIPLET) | (events.kind == CLICKS)):
        assert events.starts is not None and events.chosen is not None
        rows = slice(*events.starts[event : event + 2])
        near, far = own[:, rows][:, events.chosen[rows]], own[:, rows][:, ~events.chosen[rows]]
        if near.size and far.size:
            shares.append(_right(near[:, :, None], far[:, None]).mean(axis=(1, 2))[:, None])

    if LABEL in events.kind:
        shares.append(_nearest_is_alike(events[events.kind == LABEL], sample, metrics))
    return np.hstack(shares)


def _pairs_in_order(events: Feedback) -> tuple[np.ndarray, np.ndarray]:
    """Pairs set against each other two by two: those that should be nearer, and their rivals."""
    similar, dissimilar = (np.flatnonzero(events.kind == kind) for kind in (SIMILAR, DISSIMILAR))
    nearer, further = [similar[: len(dissimilar)]], [dissimilar[: len(similar)]]
    for kind, goal in (EXACT, events.value), (SCORE, -events.value):
        rows = np.flatnonzero(events.kind == kind)
        first, second = rows[:-1:2], rows[1::2]
        less, more = goal[first] < goal[second], goal[first] > goal[second]
        nearer += [first[less], second[more]]
        further += [second[less], first[more]]
    return np.concatenate(nearer), np.concatenate(further)


def _nearest_is_alike(events: Feedback, sample: Sample, metrics: Sequence[Metric]) -> Floats:
    """Whether each point's nearest in the sample has its label, where it could be either."""
    same = events.value[:, None] == sample.labels
    other = ~same & ~np.isnan(sample.labels)
    table = np.stack([metric.pairwise(events.x, sample.points) for metric in metrics])
    near, far = (table.min(axis=2, where=mask, initial=np.inf) for mask in (same, other))
    return _right(near, far)[:, same.any(axis=1) & other.any(axis=1)]


def _right(near: Floats, far: Floats) -> Floats:
    return (near < far) + 0.5 * (near == far)
