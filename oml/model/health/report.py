"""The one description of a model, for `oml inspect`, the API, the status page and Prometheus.

Its first part, the `Status`, is all that a list of thousands shows, and snapshots keep it apart.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct, json
from msgspec.structs import asdict

from oml.core.regret.job import Regret
from oml.core.verdict import NAMES, Evidence, Verdict
from oml.model.health.problem import PROBLEMS, Problem
from oml.model.health.rejects import Rejections
from oml.model.view import ModelView

_LISTED_FEATURES = 20


class ProblemDetail(Struct, gc=False):
    name: Annotated[str, Meta(description="As in problems.")]
    meaning: Annotated[str, Meta(description="The problem in words.")]
    since_event: Annotated[int, Meta(description="About how many events the model had by then.")]
    since_time: Annotated[float | None, Meta(description="In Unix seconds; null in a replay.")]
    feature: Annotated[str | None, Meta(description="The first feature at fault, if any is.")]
    features: Annotated[list[str], Meta(description=f"Up to {_LISTED_FEATURES} of them.")]


class Status(Struct, kw_only=True, gc=False):
    """How a key is doing. One that has had nothing but rejects has no model, and no evidence."""

    verdict: Annotated[
        str,
        Meta(
            description="Against the base, on events not yet learned.",
            extra_json_schema={"enum": list(NAMES)},
        ),
    ] = "too_early"
    evidence: Annotated[
        Verdict | None,
        Meta(description="The base, the gain with its bounds, and for pages where it comes from."),
    ] = None
    problems: Annotated[tuple[str, ...], Meta(description=f"Of {', '.join(PROBLEMS)}.")] = ()
    problem_details: Annotated[tuple[ProblemDetail, ...], Meta(description="One for each.")] = ()
    rejected: Annotated[int, Meta(description="How many of its events were rejected.")] = 0
    rejected_by_reason: Annotated[dict[str, int], Meta(description="The commonest first.")] = {}
    last_event_at: Annotated[float | None, Meta(description="In Unix seconds, if live.")] = None
    events_per_second: Annotated[float, Meta(description="In the minute before that.")] = 0.0

    def sentence(self) -> str:
        """The verdict in words. It covers thousands of events, so a new problem may not show."""
        said = (self.evidence or Evidence().verdict()).sentence()
        in_doubt = self.verdict == "better" and bool(self.problems)
        return said + " It has a problem now, so that may no longer hold." * in_doubt


class Report(Status, kw_only=True):
    """The fields that share their names with a `ModelView`'s mean the same."""

    verdict_sentence: str
    events: int
    version: int
    dim: int
    features: tuple[str, ...] | None
    objective: str
    rule: str
    ranks: bool
    kernel: bool
    """Whether a kernel's distance is served. Refits and regret are still the linear metric's."""
    d_is_reversed: bool
    kinds: Mapping[str, int]
    target_sum: float
    loss: float
    baseline_loss: float
    recent_loss: float
    recent_baseline_loss: float
    recent_loss_ratio: float | None
    regret: Regret | None
    recent_regret: float | None
    loss_bound: float | None
    refits: Mapping[str, int]
    unused: int
    """Events of a kind that its objective cannot use."""
    eta: float | None
    eta_min: float | None
    importance: dict[str, float]
    """Each column's share of the squared distance, largest first, if a learned A is served."""


def status_of(view: ModelView) -> Status:
    health = view.health
    status = _status(health.rejections, health.problems, view.features)
    status.verdict, status.evidence = view.verdict.name, view.verdict
    status.last_event_at, status.events_per_second = view.last_event_at, health.rate
    return status


def status_without_model(rejections: Rejections) -> Status:
    return _status(rejections, (problem,) if (problem := rejections.problem(0)) else (), None)


def stored_status(view: ModelView) -> str:
    """For a snapshot's list of models, so that a fleet can be shown without loading it."""
    return json.encode(status_of(view)).decode()


def report_of(view: ModelView) -> Report:
    status = status_of(view)
    known: dict[str, Any] = asdict(status) | {
        "verdict_sentence": status.sentence(),
        "kernel": view.metric.kernel is not None,
        "unused": view.stats.unused,
        "eta": None if view.ranks else view.stats.eta,
        "eta_min": None if view.ranks else view.stats.eta_min,
        "refits": dict(view.refits),
        "importance": _importance(view),
    }
    rest = {name: getattr(view, name) for name in Report.__struct_fields__ if name not in known}
    return Report(**known, **rest)


def _status(
    rejections: Rejections, problems: tuple[Problem, ...], names: tuple[str, ...] | None
) -> Status:
    reasons = dict(sorted(rejections.counts.items(), key=lambda item: -item[1]))
    details = []
    for problem in problems:
        found, meaning = problem.feature_names(names)[:_LISTED_FEATURES], problem.meaning(names)
        if problem.name == "rejecting":
            meaning += f", mostly as {next(iter(reasons))}"
        since = problem.since_event, problem.since_time
        details.append(ProblemDetail(problem.name, meaning, *since, next(iter(found), None), found))
    return Status(
        problems=tuple(problem.name for problem in problems),
        problem_details=tuple(details),
        rejected=sum(reasons.values()),
        rejected_by_reason=reasons,
    )


def _importance(view: ModelView) -> dict[str, float]:
    """Raw entries of A say more about units than about importance: metres against kilometres is a
    factor of a million. So each is weighed by its feature's typical difference. A column of
    categories has the sum of its features' shares.
    """
    learned = view.metric.state()["matrix"]  # in the prior's coordinates
    is_prior = np.allclose(learned, learned[0, 0] * np.eye(view.dim), atol=1e-6 * learned[0, 0])
    alone = view.metric.get_mahalanobis_matrix().diagonal() * view.spread**2
    is_unproven = view.verdict.name in ("too_early", "no_better", "worse")
    if is_prior or view.metric.kernel or is_unproven or not alone.any():
        return {}
    columns = view.encoding.columns_of_features or [f"x{i}" for i in range(view.dim)]
    shares: dict[str, float] = defaultdict(float)
    for column, share in zip(columns, (alone / alone.sum()).tolist(), strict=True):
        shares[column] += share
    return dict(sorted(shares.items(), key=lambda item: -item[1]))
