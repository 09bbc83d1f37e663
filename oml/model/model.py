"""One model's whole state: its encoder and learner, and the books that are kept on them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise, starmap
from typing import Any, Self

import numpy as np

from oml.core.feedback import Feedback
from oml.core.feedback_learner import FeedbackLearner, Fit, Run
from oml.core.kinds import SIMILAR
from oml.core.online.scores import BASELINE, PREDICTED, TARGET
from oml.core.refit.job import RefitOutcome, RefitResult
from oml.core.regret.job import RegretResult
from oml.features.checks import compiled
from oml.features.encoder import Encoder
from oml.migrations.model import STEPS
from oml.migrations.runner import upgraded
from oml.model.health import Health
from oml.model.options import ModelOptions
from oml.model.refits import Refits
from oml.model.regret import RegretBook
from oml.model.totals import Totals
from oml.model.view import ModelView

_OBJECT_BYTES = 12_000  # what Python itself takes for a model's objects and those of a view


class Model:
    """One thread changes it; others read its views.

    Its state depends on the events and on when refits finished: not on how the events were cut
    into batches, nor on saves and restores.
    """

    def __init__(self, dim: int, options: ModelOptions, encoder: Encoder | None = None) -> None:
        self.options, self.encoder, self.health = options, encoder or Encoder(dim), Health(dim)
        self._learner = FeedbackLearner(
            *(dim, options.rule, options.prior, options.bounds),
            budget=options.buffer_bytes,
            pairs_per_point=options.pairs_per_point,
        )
        self._totals = Totals(dim)
        self._regret, self._refits = RegretBook(dim, options), Refits(dim, options)
        self._changes = 0

    @staticmethod
    def max_bytes(dim: int, options: ModelOptions, ranks: bool = False) -> int:
        """The most memory that a model and one view of it hold, with or without a ranker."""
        learner = FeedbackLearner.max_bytes(dim, options.buffer_bytes, ranks=ranks)
        books = Totals.max_bytes(dim) + Health.max_bytes(dim) + RegretBook.max_bytes(dim, options)
        return learner + books + _OBJECT_BYTES

    @property
    def dim(self) -> int:
        return self._learner.dim

    @property
    def rule(self) -> str:
        return self._learner.rule

    @property
    def events(self) -> int:
        return self._totals.events

    @property
    def version(self) -> int:
        """Rises whenever the matrix may have changed."""
        return self.events + self._refits.outcomes["adopted"]

    @property
    def changes(self) -> int:
        """Rises with every change that a snapshot must hold. It is not itself saved."""
        return self._changes + self.health.changes

    @property
    def last_event_at(self) -> float | None:
        return self.health.last_event_at

    @property
    def has_ranker(self) -> bool:
        """Whether it has had feedback of a kind that `max_bytes` must allow for."""
        return self._learner.ranker is not None or self._learner.flags is not None

    @property
    def advice(self) -> str | None:
        """The latest thing that its user should be told about the feedback."""
        return self._learner.advice

    def learn(self, feedback: Feedback) -> None:
        """Score, then learn, valid events. It grows to their width."""
        if added := feedback.dim - self._learner.dim:
            for part in (self._learner, self._totals, self._regret, self.health):
                part.grow(added)
            self._refits.schedule(self.dim, self._refits.last_at)
        for run in self._learner.learn(feedback):
            self._book(run)
        self._changes += 1

    def note_time(self, now: float) -> None:
        """A live source has records for this model."""
        self.health.note_time(now)

    def note_rejects(self, reasons: Sequence[str], after: Sequence[int]) -> None:
        """`after` holds how many events had been learned when each reject came."""
        self.health.note_rejects(reasons, after)

    def view(self) -> ModelView:
        """The model as it stands, safe to read from any thread."""
        learner, regret = self._learner, self._regret.solved
        return ModelView(
            metric=learner.metric(),
            base=learner.base(),
            verdict=learner.verdict(),
            d_is_reversed=learner.d_is_reversed(),
            stats=learner.stats(),
            rule=learner.rule,
            encoding=self.encoder.encoding,
            health=self.health.view(),
            last_event_at=self.last_event_at,
            version=self.version,
            regret=regret.lifetime,
            recent_regret=regret.recent,
            loss_bound=regret.loss_bound if self._theorem_2_holds() else None,
            refits=self._refits.outcomes,
            **self._totals.figures(),
        )

    def take_totals(self) -> tuple[int, float, float]:
        """Events, loss and baseline loss since the last call, or since this object was made."""
        return self._totals.take()

    @property
    def regret_stale(self) -> bool:
        """Whether `regret_job` may have anything new to solve."""
        return self._regret.solved.at_events != self.events

    def regret_job(self) -> Any:
        """A job whose `run` solves regret as it stands, or None where regret is unavailable."""
        if ranker := self._learner.leading_ranker:
            return self._regret.job_of(ranker, self.events)
        eta_min = self._learner.stats().eta_min if self._theorem_2_holds() else None
        return self._regret.job(self.events, eta_min, self._learner.pairs)

    def finish_regret(self, result: RegretResult) -> None:
        """Publish a solve, unless a later one is already there. Learning is not affected."""
        if self._regret.solved.at_events <= result.at_events <= self.events:
            self._regret.solved = result

    def events_until_refit(self) -> int | None:
        """How many more events until a refit is due: 0 if it is, None if refits are off."""
        return max(self._refits.due_at - self._totals.events, 0) if self.options.refit else None

    def refit_job(self) -> Any:
        """A job whose `run` refits, or None for too few events. The next is scheduled anyway."""
        self._refits.schedule(self.dim, self.events)
        self._changes += 1
        if not self.options.refit:
            return None
        if ranker := self._learner.leading_ranker:
            return ranker.refit_job()
        return self._refits.job(*self._pair_learning())

    def finish_refit(self, result: Any) -> RefitOutcome:
        """Adopt what a refit found, if it earned that."""
        if isinstance(result, RefitResult):
            outcome = self._refits.finish(result, *self._pair_learning())
        elif ranker := self._learner.leading_ranker:
            outcome = ranker.finish_refit(result)
        else:
            outcome = RefitOutcome(False, "stale", "Events with a d came meanwhile.", None)
        self._refits.count(outcome)
        self._changes += 1
        return outcome

    def state(self) -> dict[str, Any]:
        """Everything, as nested dictionaries of arrays and plain values that will not change."""
        return {
            "version": len(STEPS) + 1,
            "options": self.options.state(),
            "encoder": self.encoder.state(),
            "learner": self._learner.state(),
            "totals": self._totals.state(),
            "health": self.health.state(),
            "regret": self._regret.state(),
            "refits": self._refits.state(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], options: ModelOptions | None = None) -> Self:
        """The model that gave this state, with new sizes and refit settings if `options` is given.

        The rule, the prior and the bounds are always the saved ones.
        """
        state, model = upgraded(state, "model", STEPS), cls.__new__(cls)
        model._learner = learner = FeedbackLearner.from_state(state["learner"])
        if options is None:
            options = ModelOptions(**state["options"], pairs_per_point=learner.pairs_per_point)
        if options.rule != learner.rule:
            options = replace(options, rule=learner.rule)
        learner.limit(options.buffer_bytes)
        learner.pairs_per_point = options.pairs_per_point or learner.pairs_per_point
        model.options, model.encoder = options, Encoder.from_state(state["encoder"])
        model._totals = Totals.from_state(state["totals"])
        health = state["health"]
        model.health = Health.from_state(health) if health else Health(model.dim, model.events)
        model._regret = RegretBook.from_state(state["regret"], model.dim, options)
        model._refits = Refits.from_state(state["refits"], model.dim, options)
        model._changes = 0
        return model

    def _book(self, run: Run) -> None:
        events, fit, losses = run
        if self._totals.ranks != (losses is not None):
            self._totals.change_loss()
            self._regret.forget_solution()
        if losses is not None:
            loss, base_loss, at = losses
            self.health.observe_ranking(events, loss, base_loss, at + self.events)
            self._totals.add_ranking(events, loss, base_loss)
        elif fit:
            self._observe(fit, len(events))
            self._totals.add_pairs(events, fit)
        if fit:
            self._regret.add(fit.z, fit.pairs.kind, fit.scores)

    def _observe(self, fit: Fit, events: int) -> None:
        """Show health the pairs; event by event, where one may have given several or none."""
        scores = fit.scores[PREDICTED], fit.scores[TARGET], fit.scores[BASELINE]
        if fit.owners is None:
            self.health.observe_distances(fit.pairs, *scores, self.events + events)
            return
        edges = fit.owners.searchsorted(np.arange(events + 1)).tolist()
        for count, part in enumerate(starmap(slice, pairwise(edges)), self.events + 1):
            some = scores[0][part], scores[1][part], scores[2][part]
            self.health.observe_distances(fit.pairs[part], *some, count)

    def _pair_learning(self) -> tuple[Any, Any, int]:
        return self._learner.pairs, self._regret.history, self._regret.pairs

    def _theorem_2_holds(self) -> bool:
        if self.rule != "paper" or self._totals.events_with_d < self.events:
            return False
        stats = self._learner.stats()
        return stats.as_printed and stats.max_squared_norm <= 1 + 1e-12


def warm_up() -> None:
    """Load or compile the kernels now, so that the first event does not wait for them."""
    compiled()
    model, points = Model(2, ModelOptions()), np.ones((2, 2))
    model.learn(Feedback(points, points, np.array([SIMILAR, 0], np.int8), np.ones(2)))
