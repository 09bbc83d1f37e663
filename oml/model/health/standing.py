"""How a model is doing, as `oml inspect`, the API and the status page all tell it."""

from collections import defaultdict
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct, json

from oml.core.verdict import Verdict
from oml.model.health.problem import Problem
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


class Standing(Struct, kw_only=True, gc=False):
    verdict: Annotated[
        Literal["better", "no_better", "worse", "too_early", "cannot_tell"],
        Meta(description="Against the base distance, on events not yet learned."),
    ] = "too_early"
    evidence: Annotated[Verdict | None, Meta(description="The gain and its bounds.")] = None
    problems: Annotated[
        tuple[str, ...],
        Meta(description="Of degraded, stuck_feature, shifted_feature, rejecting and silent."),
    ] = ()
    problem_details: Annotated[tuple[ProblemDetail, ...], Meta(description="One for each.")] = ()
    rejected: Annotated[int, Meta(description="How many of its events were rejected.")] = 0
    last_event_at: Annotated[float | None, Meta(description="In Unix seconds, if live.")] = None
    events_per_second: Annotated[float, Meta(description="In the minute before that.")] = 0.0


def standing_of(view: ModelView) -> Standing:
    health, verdict = view.health, view.verdict
    return Standing(
        verdict=verdict.name,  # type: ignore[arg-type]
        evidence=verdict,
        problems=tuple(problem.name for problem in health.problems),
        problem_details=tuple(_detail(problem, view.features) for problem in health.problems),
        rejected=sum(health.rejections.counts.values()),
        last_event_at=view.last_event_at,
        events_per_second=health.rate,
    )


def stored_standing(view: ModelView) -> str:
    """For a snapshot's list of models, so that a fleet can be shown without loading it."""
    return json.encode(standing_of(view)).decode()


def standing_without_model(rejections: Rejections) -> Standing:
    problems = [problem] if (problem := rejections.problem(0)) else []
    return Standing(
        problems=tuple(problem.name for problem in problems),
        problem_details=tuple(_detail(problem, None) for problem in problems),
        rejected=sum(rejections.counts.values()),
    )


def _detail(problem: Problem, names: tuple[str, ...] | None) -> ProblemDetail:
    found = problem.feature_names(names)[:_LISTED_FEATURES]
    since = problem.since_event, problem.since_time
    return ProblemDetail(
        problem.name, problem.meaning(names), *since, next(iter(found), None), found
    )


def importance(view: ModelView, matrix: np.ndarray | None = None) -> dict[str, float]:
    """Each column's share of the squared distance, for typical differences. The largest is first.

    Raw entries of A say more about units than about importance: metres against kilometres is a
    factor of a million. A column of categories has the sum of its features' shares.
    """
    matrix = view.metric.get_mahalanobis_matrix() if matrix is None else matrix
    alone = matrix.diagonal() * view.spread**2
    columns = view.encoding.columns_of_features or [f"x{i}" for i in range(view.dim)]
    shares: dict[str, float] = defaultdict(float)
    for column, share in zip(columns, (alone / (alone.sum() or 1)).tolist(), strict=True):
        shares[column] += share
    return dict(sorted(shares.items(), key=lambda item: -item[1]))
