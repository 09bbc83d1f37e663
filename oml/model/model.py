"""One model's whole state: its encoder and learner, and the books that are kept on them."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import pairwise, starmap
from typing import Any, Self

import numpy as np

from oml.core.feedback import Feedback
from oml.core.kinds import EXACT
from oml.core.learners import make_learner, restore_learner
from oml.core.memory import held_bytes
from oml.core.native.jit import telling_progress
from oml.core.online.scores import BASELINE, PREDICTED, ROWS, TARGET
from oml.core.protocol import PairScores, RankScores
from oml.core.refit.job import RefitJob, RefitOutcome, RefitResult
from oml.core.regret.job import Regret, RegretJob, RegretResult
from oml.migrations.model import STEPS
from oml.migrations.runner import upgraded
from oml.model.health import Health
from oml.model.options import ModelOptions
from oml.model.refits import Refits
from oml.model.totals import Totals
from oml.model.view import ModelView
from oml.records.encoder import Encoder

_RECOUNT = 1.125  # a model's bytes are counted again when its events have grown by this factor


class Model:
    """One thread changes it; others read its views.

    Its state depends on the events and on when refits finished: not on how the events were cut
    into batches, nor on saves and restores.
    """

    def __init__(self, dim: int, options: ModelOptions, encoder: Encoder | None = None) -> None:
        self.options, self.encoder, self.health = options, encoder or Encoder(dim), Health(dim)
        self._learner, self._totals = make_learner(dim, options), Totals(dim)
        self._regret, self._refits = RegretResult(), Refits(dim, options)
        self._changes, self._counted = 0, (0, 0, 0)

    @property
    def dim(self) -> int:
        return self._learner.dim

    @property
    def rule(self) -> str:
        return self._learner.rule

    @property
    def objective(self) -> str:
        return self._learner.objective

    @property
    def normalises(self) -> bool:
        """Whether it takes its points for embeddings, whose lengths mean nothing."""
        return self._learner.base().normalises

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
    def nbytes(self) -> int:
        """The memory that it and one view of it hold, as lately counted."""
        size, dim, events = self._counted
        if dim != self.dim or self.events > _RECOUNT * events:
            size = held_bytes((self, self.view()), shared=(self.options,))
            self._counted = size, self.dim, self.events
        return size

    @property
    def advice(self) -> str | None:
        """The latest thing that its user should be told about the feedback."""
        return self._learner.advice

    def calibrate(self, points: np.ndarray) -> None:
        """Take the base from a sample of the catalogue, before the first event."""
        self._learner.calibrate(points)

    def learn(self, feedback: Feedback) -> None:
        """Score, then learn, valid events. It grows to their width."""
        if added := feedback.dim - self._learner.dim:
            for part in (self._learner, self._totals, self.health):
                part.grow(added)
            self._refits.schedule(self.dim, self._refits.last_at)
        scores = self._learner.learn(feedback)
        if len(scores.events) != len(feedback):  # its first events have changed its objective
            self._start_again()
        if isinstance(scores, RankScores):
            self._count_ranking(scores)
        else:
            self._count_pairs(scores)
        self._changes += 1

    def note_time(self, now: float) -> None:
        """A live source has records for this model."""
        self.health.note_time(now)

    def note_rejects(self, reasons: Sequence[str], after: Sequence[int]) -> None:
        """`after` holds how many events had been learned when each reject came."""
        self.health.note_rejects(reasons, after)

    def view(self) -> ModelView:
        """The model as it stands, safe to read from any thread."""
        learner, regret, stats = self._learner, self._regret, self._learner.stats()
        return ModelView(
            metric=learner.metric(),
            base=learner.base(),
            verdict=learner.verdict(),
            stats=stats,
            objective=learner.objective,
            rule=learner.rule,
            encoding=self.encoder.encoding,
            health=self.health.view(),
            last_event_at=self.last_event_at,
            version=self.version,
            regret=regret.lifetime,
            recent_regret=regret.recent,
            loss_bound=regret.loss_bound if stats.theorem_2_holds else None,
            refits=self._refits.outcomes,
            **self._totals.figures(),
        )

    def take_totals(self) -> tuple[int, float, float]:
        """Events, loss and baseline loss since the last call, or since this object was made."""
        return self._totals.take()

    @property
    def regret_stale(self) -> bool:
        """Whether `regret_job` may have anything new to solve."""
        return self._regret.at_events != self.events

    def regret_job(self) -> RegretJob | None:
        """A solve of regret as it stands, or None where regret is unavailable."""
        problem = self._learner.regret()
        return RegretJob(problem, self.events) if problem else None

    def finish_regret(self, result: RegretResult) -> None:
        """Publish a solve, unless a later one is already there. Learning is not affected."""
        if self._regret.at_events <= result.at_events <= self.events:
            self._regret = result

    def events_until_refit(self) -> int | None:
        """How many more events until a refit is due: 0 if it is, None if refits are off."""
        return max(self._refits.due_at - self._totals.events, 0) if self.options.refit else None

    def refit_job(self) -> RefitJob | None:
        """A refit, or None for too few events. The next is scheduled anyway."""
        self._refits.schedule(self.dim, self.events)
        self._changes += 1
        problem = self._learner.refit() if self.options.refit else None
        return RefitJob(problem, self._refits.record) if problem else None

    def finish_refit(self, result: RefitResult) -> RefitOutcome:
        """Adopt what a refit found, if it earned that."""
        self._refits.record, outcome = result.record, result.outcome
        if result.winner is not None and (why := self._learner.adopt(result.winner)):
            outcome = RefitOutcome(False, "stale", why, outcome.gamma)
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
            "regret": asdict(self._regret),
            "refits": self._refits.state(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], options: ModelOptions | None = None) -> Self:
        """The model that gave this state, with new sizes and refit settings if `options` is given.

        The objective, rule, prior, bounds and base are always the saved ones.
        """
        state, model = upgraded(state, "model", STEPS), cls.__new__(cls)
        options = options or ModelOptions(**state["options"])
        model._learner = learner = restore_learner(state["learner"], options)
        if options.rule != learner.rule:
            options = replace(options, rule=learner.rule, objective="auto")
        model.options, model.encoder = options, Encoder.from_state(state["encoder"])
        model._totals = Totals.from_state(state["totals"])
        health = state["health"]
        model.health = Health.from_state(health) if health else Health(model.dim, model.events)
        model._regret, solved = RegretResult(), state["regret"]
        is_off = not options.regret_sample_bytes and model.dim > options.regret_exact_dim
        if learner.objective == "ranking" or not is_off:
            lifetime = solved["lifetime"] and Regret(**solved["lifetime"])
            model._regret = RegretResult(**solved | {"lifetime": lifetime})
        model._refits = Refits.from_state(state["refits"], model.dim, options)
        model._changes, model._counted = 0, (0, 0, 0)
        return model

    def _start_again(self) -> None:
        """Forget the losses so far. What is known of rejects and times stays."""
        old, self.health = self.health, Health(self.dim)
        self.health.rejections, self.health.pace = old.rejections, old.pace
        if old.last_event_at is not None:
            self.health.note_time(old.last_event_at)
        self._changes += old.changes
        self._totals.start_again()
        self._regret = RegretResult()

    def _count_ranking(self, scores: RankScores) -> None:
        events, loss, base_loss, at = scores
        events = events.packed()
        self.health.observe_ranking(events, loss, base_loss, at)
        self._totals.add_ranking(events, loss, base_loss)

    def _count_pairs(self, scored: PairScores) -> None:
        """Health sees them event by event, where one may have given several pairs or none."""
        events, pairs, scores, owners = scored
        rows = scores[PREDICTED], scores[TARGET], scores[BASELINE]
        if owners is None:
            self.health.observe_distances(pairs, *rows, self.events + len(events))
        else:
            edges = owners.searchsorted(np.arange(len(events) + 1)).tolist()
            for count, part in enumerate(starmap(slice, pairwise(edges)), self.events + 1):
                some = rows[0][part], rows[1][part], rows[2][part]
                self.health.observe_distances(pairs[part], *some, count)
        self._totals.add_pairs(scored)


def warm_up() -> None:
    """Load or compile the kernels now, so that the first event does not wait for them.

    The update comes last, since `tools/setup` compiles it meanwhile in another process.
    """
    model, points = Model(2, ModelOptions()), np.ones((2, 2))
    pairs = Feedback(points, points, np.full(2, EXACT, np.int8), np.ones(2))
    with telling_progress():
        model._count_pairs(PairScores(pairs, pairs, np.zeros((ROWS, 2)), None))
        model.learn(pairs)
