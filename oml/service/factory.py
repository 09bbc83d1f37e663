"""What the settings say about models: how to make one, and whether a saved one agrees."""

import logging
from pathlib import Path
from typing import Any

from oml.config.declare import MEGABYTE
from oml.config.settings import Settings
from oml.errors import OmlError, SettingsError, StateError
from oml.events.batch import Schema, schema_of
from oml.events.decode import Event
from oml.events.faults import Fault
from oml.export.load import load
from oml.model.model import Model
from oml.model.options import ModelOptions
from oml.storage.shard import Origin, ShardState

log = logging.getLogger(__name__)

_NAMED_PRIORS = ("diagonal", "identity", "covariance")


class ModelFactory:
    def __init__(self, settings: Settings, *, shared: bool) -> None:
        self._settings = settings
        self._dim, self._features = settings.dim, settings.features or None
        self._takes_arrays = bool(settings.features)
        self.origin = Origin(
            settings.model_per_key,
            settings.plain_distances,
            settings.consumer_group if shared else None,
            settings.brokers if shared else None,
        )
        sizes = {
            "refit_every_events": settings.refit_every_events,
            "refit_max_projections": settings.refit_max_projections,
            "buffer_bytes": settings.buffer_mb and int(settings.buffer_mb * MEGABYTE),
            "regret_exact_dim": settings.regret_exact_dim,
            "regret_window": settings.regret_window,
            "regret_sample_bytes": settings.regret_sample_mb
            and int(settings.regret_sample_mb * MEGABYTE),
        }
        chosen: dict[str, Any] = {name: size for name, size in sizes.items() if size is not None}
        chosen |= {"rule": settings.rule, "bounds": settings.bounds, "refit": settings.refit}
        make = ModelOptions.for_many if settings.model_per_key else ModelOptions
        try:
            self.options = make(prior=self._read_prior(), **chosen)
            Model(self._fixed_dim or 2, self.options)  # refuse now what a first event would raise
        except ValueError as error:
            raise SettingsError(f"These settings make no model: {error}") from None

    def schema(self, model: Model) -> Schema:
        return Schema(model.dim, model.features, self._takes_arrays or not model.features)

    def first_schema(self, event: Event) -> Schema | Fault:
        """The schema of a model that would begin with this event."""
        if self._features:
            return Schema(len(self._features), self._features, self._takes_arrays)
        return schema_of(event, self._dim)

    def check(self, state: ShardState, where: Path | str) -> None:
        """Raise if the settings contradict a saved state."""
        settings = self._settings
        if state.origin.model_per_key != settings.model_per_key:
            was = "with" if state.origin.model_per_key else "without"
            raise _contradiction(where, f"was learned {was} --model-per-key")
        for name, model in state.models.items():
            if model.rule != settings.rule:
                raise _contradiction(where, f"was learned with --rule {model.rule}")
            if settings.dim not in (None, model.dim):
                raise _contradiction(where, f"has --dim {model.dim} in model {name!r}")
            if settings.features and settings.features != model.features:
                names = f"--features {','.join(model.features)!r}" if model.features else "no names"
                raise _contradiction(where, f"has {names} in model {name!r}")
        if state.models and state.origin.plain_distances != settings.plain_distances:
            log.warning(
                "%s was last learned %s --plain-distances. Check that this source differs.",
                *(where, "with" if state.origin.plain_distances else "without"),
            )

    @property
    def _fixed_dim(self) -> int | None:
        return len(self._features) if self._features else self._dim

    def _read_prior(self) -> Any:
        """An earlier metric also fixes the dimension and the feature names."""
        name = self._settings.prior
        if name is None or name in _NAMED_PRIORS:
            return name
        try:
            metric = load(name)
        except (OmlError, OSError) as error:
            kinds = ", ".join(_NAMED_PRIORS)
            raise SettingsError(f"--prior takes {kinds} or an export. {error}") from None
        if self._features and metric.features and self._features != metric.features:
            raise SettingsError(f"--features differs from those of --prior: {metric.features}.")
        if self._fixed_dim not in (None, metric.dim):
            raise SettingsError(f"--prior has {metric.dim} features, not {self._fixed_dim}.")
        self._dim, self._features = metric.dim, self._features or metric.features
        return metric.get_mahalanobis_matrix()


def _contradiction(where: Path | str, fact: str) -> StateError:
    return StateError(
        f"The settings contradict the state in {where}, which {fact}. "
        "Use the same setting, or another --state."
    )
