"""A few minutes of the models' figures, so that the charts are full when the page opens."""

import asyncio
import time
from collections import OrderedDict, deque
from itertools import islice
from typing import NamedTuple

from oml.model.view import ModelView
from oml.service.publisher import Published

SAMPLE_SECONDS = 0.5
SAMPLES = 600
MODELS = 32


class Moment(NamedTuple):
    time: float
    events: int
    loss: float
    baseline_loss: float
    regret_lower: float | None
    regret_upper: float | None


class Timeline:
    """Follows the first models, and then those that were looked at last. For the HTTP thread."""

    def __init__(self, published: Published) -> None:
        self._published = published
        self._series: OrderedDict[str, deque[Moment]] = OrderedDict()

    async def run(self) -> None:
        while True:
            self.sample(time.time())
            await asyncio.sleep(SAMPLE_SECONDS)

    def sample(self, now: float) -> None:
        models = self._published.view.models
        unfollowed = (name for name in models if name not in self._series)
        for name in list(islice(unfollowed, MODELS - len(self._series))):
            self._series[name] = deque(maxlen=SAMPLES)
            self._series.move_to_end(name, last=False)
        for name, series in self._series.items():
            if name in models:
                _append(series, models[name], now)

    def watch(self, name: str, view: ModelView, now: float) -> list[Moment]:
        """A model's samples. It is followed from now on."""
        series = self._series.setdefault(name, deque(maxlen=SAMPLES))
        self._series.move_to_end(name)
        if len(self._series) > MODELS:
            self._series.popitem(last=False)
        if not series or now - series[-1].time > 1.5 * SAMPLE_SECONDS:  # new, or from a snapshot
            _append(series, view, now)
        return [sample for sample in series if now - sample.time <= SAMPLES * SAMPLE_SECONDS]


def _append(series: deque[Moment], view: ModelView, now: float) -> None:
    if series and now < series[-1].time:  # the clock was set back
        series.clear()
    regret = (view.regret.lower, view.regret.upper) if view.regret else (None, None)
    series.append(Moment(now, view.events, view.recent_loss, view.recent_baseline_loss, *regret))
