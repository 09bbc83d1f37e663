"""Tracking that has died: pages that get no clicks, or clicks that all fall on the first result."""

from dataclasses import dataclass
from math import log

import numpy as np

from oml.core.feedback import Feedback
from oml.core.kinds import CLICKS

_BLOCK = 64
_DROP = 50
"""The fault that is tested for: hits are this many times rarer than usual."""
_FIRST_HITS, _FIRST_TRIALS = 1.0, 100.0  # the past that a new model is taken to have
_MOST_RATE = 0.2  # so that a fall from nearly all to a tenth is not taken for none
_MEMORY = 10_000  # trials
_SURPRISE, _LEAST_TRIALS = 25.0, 4 * _BLOCK


@dataclass(slots=True)
class Drought:
    """Whether trials have all but stopped being hits, by Page's CUSUM test on blocks of them."""

    usual_at: int = 0
    """How many events had been learned when they were last as usual."""
    trials: int = 0
    hits: int = 0
    """Of the block under way."""
    odd_trials: int = 0
    odd_hits: int = 0
    """Of the blocks since `usual_at`."""
    past_trials: float = _FIRST_TRIALS
    past_hits: float = _FIRST_HITS
    surprise: float = 0.0
    """The log of the likelihood ratio, of the fault to the usual rate."""
    is_on: bool = False

    def add(self, hits: np.ndarray, events: np.ndarray) -> bool:
        """Trials, with the count of events after each. Returns whether one began or ended."""
        before, start = (self.is_on, self.is_on and self.usual_at), 0
        while start < len(hits):
            part = hits[start : (start := start + _BLOCK - self.trials)]
            self.trials += len(part)
            self.hits += int(np.count_nonzero(part))
            if self.trials == _BLOCK:
                self._judge(int(events[start - 1]))
        return (self.is_on, self.is_on and self.usual_at) != before

    def _judge(self, events: int) -> None:
        rate, misses = min(self.past_hits / self.past_trials, _MOST_RATE), _BLOCK - self.hits
        step = misses * log((1 - rate / _DROP) / (1 - rate)) - self.hits * log(_DROP)
        self.surprise = min(max(self.surprise + step, 0.0), _SURPRISE)
        self.odd_trials, self.odd_hits = self.odd_trials + _BLOCK, self.odd_hits + self.hits
        self.trials = self.hits = 0
        self.is_on |= self.surprise == _SURPRISE and self.odd_trials >= _LEAST_TRIALS
        if not self.surprise:
            if not self.is_on:
                kept = min(_MEMORY / self.past_trials, 1)
                self.past_trials = kept * self.past_trials + self.odd_trials
                self.past_hits = kept * self.past_hits + self.odd_hits
            self.usual_at, self.odd_trials, self.odd_hits, self.is_on = events, 0, 0, False


def new_droughts(events: int) -> dict[str, Drought]:
    """By the name of their problem."""
    return {"no_clicks": Drought(events), "first_clicks_only": Drought(events)}


def watch_pages(droughts: dict[str, Drought], feedback: Feedback, events: int) -> bool:
    """`events` were learned before these. Returns whether a problem began or ended."""
    pages = np.flatnonzero(feedback.kind == CLICKS)
    if not len(pages) or feedback.starts is None or feedback.chosen is None:
        return False
    first, end = feedback.starts[pages], feedback.starts[pages + 1]
    before = np.concatenate([[0], feedback.chosen.cumsum()])
    clicked, lower = before[end] > before[first], before[end] > before[np.minimum(first + 1, end)]
    had_choice, counts = clicked & (end - first > 1), events + 1 + pages
    changed = droughts["no_clicks"].add(clicked, counts)
    return droughts["first_clicks_only"].add(lower[had_choice], counts[had_choice]) or changed
