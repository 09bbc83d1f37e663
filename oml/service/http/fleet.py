"""One page of the list of models. The browser never gets the other thousands."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from oml.model.health import PROBLEMS
from oml.model.health.pace import rate_at
from oml.service.http.saved_models import Listing
from oml.service.http.schemas import ModelEntry, RejectedKey

ROWS = 50
_VERDICTS = "worse", "no_better", "cannot_tell", "too_early", "better"
_NO_MODEL, _IN_DOUBT = "no_model", "was_better"

Row = ModelEntry | RejectedKey


def fleet(
    listing: Listing, parameters: dict[str, str], now: float, in_doubt: bool
) -> dict[str, Any]:
    """A problem of the whole service puts every verdict `in_doubt`."""

    def rate(row: Row) -> float:
        return rate_at(now, row.events_per_second, row.last_event_at)

    orders: dict[str, Callable[[Row], Any]] = {  # the worst, or the most, comes first
        "problem": _by_problem,
        "verdict": _by_verdict,
        "traffic": lambda row: (-rate(row), -getattr(row, "events", 0)),
        "events": lambda row: -getattr(row, "events", 0),
        "rejects": lambda row: -row.rejected,
        "name": lambda row: row.model.casefold(),
    }
    everything: list[Row] = [*listing.models.values(), *listing.keys_without_model()]
    rows = list(everything)
    search = " ".join(parameters.get("search", "").casefold().split())
    for verdict in (*_VERDICTS, _NO_MODEL, _IN_DOUBT):
        search = search.replace(verdict.replace("_", " "), verdict)
    for word in search.split()[:8]:
        rows = [row for row in rows if _matches(row, word, in_doubt)]
    rows.sort(key=lambda row: row.model)
    order = orders.get(parameters.get("sort", ""), _by_problem)
    rows.sort(key=order, reverse="reverse" in parameters)
    asked = parameters.get("page", "")[:9]
    page = min(int(asked) if asked.isdecimal() else 0, max(len(rows) - 1, 0) // ROWS)
    return {
        "rows": [(row, rate(row)) for row in rows[page * ROWS : (page + 1) * ROWS]],
        "first": page * ROWS,
        "page": page,
        "matches": len(rows),
        "troubled": sum(1 for row in everything if row.problems),
        "problems": Counter(name for row in everything for name in row.problems),
        "verdicts": Counter(_shown_verdict(row, in_doubt) for row in listing.models.values()),
        "rate": sum(map(rate, everything)),
        "events": sum(row.events for row in listing.models.values()),
    }


def _shown_verdict(row: Row, in_doubt: bool) -> str:
    if isinstance(row, RejectedKey):
        return _NO_MODEL
    return _IN_DOUBT if row.verdict == "better" and (row.problems or in_doubt) else row.verdict


def _matches(row: Row, word: str, in_doubt: bool) -> bool:
    """The page writes names with spaces, and "better" does not find "no better"."""
    texts = row.model.casefold().replace(" ", "_"), *row.problems, *row.rejected_by_reason
    return _shown_verdict(row, in_doubt).startswith(word) or any(word in text for text in texts)


def _by_problem(row: Row) -> tuple[Any, ...]:
    gravest = PROBLEMS.index(row.problems[0]) if row.problems else len(PROBLEMS)
    return gravest, -len(row.problems), row.verdict != "worse", -getattr(row, "events", 0)


def _by_verdict(row: Row) -> tuple[int, float]:
    return _VERDICTS.index(row.verdict), row.evidence.gain if row.evidence else 0.0
