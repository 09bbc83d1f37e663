"""What `oml demo` prints while it learns: a row of figures twice a second, and what happened."""

import time
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from oml.events.keys import DEFAULT_MODEL
from oml.sources.demo import flats, shop

if TYPE_CHECKING:  # they import Numba, which printing events does not need
    from oml.model.view import ModelView
    from oml.service.view import ServiceView

_ROW_SECONDS = 0.5


class _Commentary(ABC):
    opening: str
    heading: str

    def __init__(self) -> None:
        self._next_row = 0.0
        self._last: ServiceView | None = None

    def tell(self, view: "ServiceView") -> None:
        model = view.models.get(DEFAULT_MODEL)
        if not model or not self._follow(model) or time.monotonic() < self._next_row:
            return
        self._next_row = time.monotonic() + _ROW_SECONDS
        last, self._last = self._last, view
        if not last:
            print(f"\n{'events':>9} {self.heading}")
        figures, notes = self._row(model, last.models[DEFAULT_MODEL] if last else model)
        if last and view.counts.snapshots["ok"] > last.counts.snapshots["ok"]:
            notes.append("snapshot saved")
        for note in view.counts.recent_refits:
            if not last or note not in last.counts.recent_refits:
                notes.append(f"refit: {note.reason.replace('_', ' ')}")
        print(f"{model.events:9,} {figures} {'; '.join(notes)}".rstrip(), flush=True)

    def _follow(self, model: "ModelView") -> bool:
        """See each view, and say whether it has anything to show."""
        return True

    @abstractmethod
    def _row(self, model: "ModelView", before: "ModelView") -> tuple[str, list[str]]: ...


class OnDistances(_Commentary):
    opening = "Learning how alike two flats are, from pairs with six features in mixed units."
    heading = f"{'loss':>9} {'Euclidean':>10} {'ratio':>6}"
    _worst: float | None = None
    _peak = 0.0  # since the last row: a drift can come and go between two

    def _follow(self, model: "ModelView") -> bool:
        self._peak = max(self._peak, model.recent_loss_ratio or 0.0)
        return bool(model.recent_loss_ratio)

    def _row(self, model: "ModelView", before: "ModelView") -> tuple[str, list[str]]:
        ratio, notes = model.recent_loss_ratio or 0.0, []
        peak, self._peak = self._peak, 0.0
        if model.events // flats.DRIFT_EVERY > before.events // flats.DRIFT_EVERY:
            notes.append("drift: the true metric has changed")
            self._worst = peak
        elif self._worst is not None:
            self._worst = max(self._worst, peak)
            if ratio < self._worst / 2:
                notes.append("recovered")
                self._worst = None
        losses = f"{model.recent_loss:9.3g} {model.recent_baseline_loss:10.3g}"
        return f"{losses} {ratio:6.3f} {_bar(ratio)}", notes


class OnClicks(_Commentary):
    opening = (
        "Learning a shop's search from clicks on its result pages.\n"
        "The figures are the share of relevant items on the first page, for new queries."
    )
    heading = f"{'cosine':>7} {'learned':>8} {'':20} verdict"

    def _row(self, model: "ModelView", before: "ModelView") -> tuple[str, list[str]]:
        base, learned = shop.relevant_share(model.base), shop.relevant_share(model.metric)
        verdict = model.verdict.name.replace("_", " ")
        return f"{base:7.1%} {learned:8.1%} {_bar(learned)} {verdict:10}", []


def _bar(share: float) -> str:
    return f"{'#' * round(20 * min(share, 1)) or '.':20}"
