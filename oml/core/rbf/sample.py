"""A bounded sample of a stream's points."""

from dataclasses import dataclass

import numpy as np

from oml.core.arrays import Floats
from oml.core.feedback import Feedback
from oml.core.kinds import LABEL

SIZE = 512
_MEMORY = 32_768  # points: the sample is even over so many, and after that favours recent ones


@dataclass(frozen=True, eq=False)
class Sample:
    points: Floats
    labels: Floats
    """NaN for a point that had none."""
    seen: int = 0

    def widened(self, events: Feedback) -> "Sample":
        """Its points take these events' medians for the features that have joined since."""
        filling = np.median(events.x[:, self.points.shape[1] :], axis=0)
        points = np.hstack([self.points, np.tile(filling, (len(self.points), 1))])
        return Sample(points, self.labels, self.seen)

    def after(self, events: Feedback) -> "Sample":
        """With a chance for each event's x, and for one of its other points."""
        rng, counts = np.random.default_rng(self.seen), events.counts
        partners = (counts.cumsum() - 1 - rng.integers(np.maximum(counts, 1)))[counts > 0]
        labels = np.where(events.kind == LABEL, events.value, np.nan)
        points = np.vstack([self.points, events.x, events.others[partners]])
        labels = np.concatenate([self.labels, labels, np.full(len(partners), np.nan)])
        kept = np.arange(min(len(points), SIZE))
        seen = self.seen + len(points) - len(self.points)
        for row in range(SIZE, len(points)):
            if (place := int(rng.random() * min(seen, _MEMORY))) < SIZE:
                kept[place] = row
        return Sample(points[kept], labels[kept], seen)
