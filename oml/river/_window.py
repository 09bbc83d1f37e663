"""The latest cases, to search and to compare new ones with."""

from typing import Any

import numpy as np

from oml.core.arrays import Floats
from oml.core.metric import Metric
from oml.records.encoding import Encoding
from oml.records.table import Records
from oml.river._dicts import Sample


class Window:
    """Records with their targets, and their rows under the latest encoding, with NaN for gaps."""

    def __init__(self, size: int) -> None:
        self.size, self.added = size, 0
        self.records: list[Sample] = []
        self.targets: list[Any] = []
        self._rows, self._encoding = np.empty((0, 0)), Encoding(0)

    def __len__(self) -> int:
        return len(self.records)

    def add(self, x: Sample, y: Any, row: Floats, encoding: Encoding) -> None:
        """Keep a case, in place of the oldest if the window is full."""
        self._follow(encoding)
        at = self.added % self.size
        if at == len(self._rows):
            self._rows = np.pad(self._rows, ((0, min(at + 1, self.size - at)), (0, 0)))
        self._rows[at], self.added = row, self.added + 1
        self.records[at : at + 1], self.targets[at : at + 1] = [dict(x)], [y]

    def rows(self, encoding: Encoding) -> Floats:
        self._follow(encoding)
        return self._rows[: len(self)]

    def completed(self, points: Floats, encoding: Encoding) -> Floats:
        """Points with 0 for each missing feature that has only been 1, as from one-hot encoding."""
        if not (gaps := np.isnan(points)).any() or not len(self):
            return points
        rows = self.rows(encoding)
        is_one_hot = (np.fmin.reduce(rows) == 1) & (np.fmax.reduce(rows) == 1)
        return np.where(gaps & is_one_hot, 0.0, points)

    def squared_distances(self, point: Floats, encoding: Encoding, metric: Metric) -> Floats:
        """From `point` to every case. What the point lacks makes no difference.

        What a case lacks is like the other cases' values, and costs the expected distance to
        those. If it cost nothing, an incomplete case would be every point's nearest.
        """
        point, rows = (self.completed(each, encoding) for each in (point, self.rows(encoding)))
        lacking, doubt = np.isnan(point), 0.0
        if (gaps := np.isnan(rows)).any():
            known = np.ma.array(rows, mask=gaps)
            variance = known.var(axis=0).filled(0) * ~lacking
            doubt = gaps @ (variance * metric.get_mahalanobis_matrix().diagonal())
            rows = known.filled(known.mean(axis=0).filled(np.nan_to_num(point)))
        return (
            metric.squares(np.where(lacking, rows, point) if lacking.any() else point, rows) + doubt
        )

    def median(self, encoding: Encoding) -> Floats:
        """Of each feature, or NaN if no case has it."""
        points = np.ma.masked_invalid(self.completed(self.rows(encoding), encoding))
        return np.ma.median(points, axis=0).filled(np.nan)

    def _follow(self, new: Encoding) -> None:
        """A new column of numbers is one that no case has. Any case may have a new category."""
        old, self._encoding = self._encoding, new
        if new.categories != old.categories or new.left_out != old.left_out:
            self._rows = new.read(Records.of_dicts(self.records), strict=False).rows
        elif added := new.dim - old.dim:
            self._rows = np.pad(self._rows, ((0, 0), (0, added)), constant_values=np.nan)
