"""What the settings say about models: how to make one, and whether a saved one agrees."""

import logging
from typing import Any

from oml.config.declare import MEGABYTE
from oml.config.settings import Settings
from oml.errors import OmlError, SettingsError, StateError
from oml.export.load import load
from oml.features.vectors import Vectors
from oml.model.model import Model
from oml.model.options import ModelOptions
from oml.records.encoder import Encoder
from oml.records.encoding import Encoding
from oml.service.vectors import check_vectors
from oml.storage.shard import Origin, ShardState

log = logging.getLogger(__name__)

_NAMED_PRIORS = ("diagonal", "identity", "covariance")


class ModelFactory:
    def __init__(self, settings: Settings, *, shared: bool, vectors: Vectors | None = None) -> None:
        self._settings, self._vectors = settings, vectors
        self.start: Encoding | None = None
        """The features of a new model, if the settings say anything about them."""
        if dim := len(settings.features or ()) or settings.dim:
            self.start = Encoding.plain(dim, settings.features or None)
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
        for name in ("objective", "rule", "bounds", "base", "kernel", "refit"):
            chosen[name] = getattr(settings, name)
        make = ModelOptions.for_many if settings.model_per_key else ModelOptions
        try:
            self.options = make(**chosen | self._start_from_prior())
            self.create(Encoder(self.start.dim if self.start else 2))  # refuse now, not at an event
        except ValueError as error:
            raise SettingsError(f"These settings make no model: {error}") from None
        if vectors and self.start:
            vectors.check_width({self.start.dim}, "the settings' models")

    def create(self, encoder: Encoder) -> Model:
        return Model(encoder.dim, self.options, encoder)

    def check(self, state: ShardState, where: str) -> None:
        """Raise if the settings contradict a saved state."""
        settings = self._settings
        if state.origin.model_per_key != settings.model_per_key:
            was = "with" if state.origin.model_per_key else "without"
            raise _contradiction(where, f"was learned {was} --model-per-key")
        for name, model in state.models.items():
            if model.rule != settings.rule:
                raise _contradiction(where, f"was learned with --rule {model.rule}")
            if model.events and settings.objective not in ("auto", model.objective):
                raise _contradiction(where, f"has --objective {model.objective} in model {name!r}")
            encoding = model.encoder.encoding
            may_have_grown = settings.allow_feature_changes or not encoding.is_plain
            if settings.dim not in (None, model.dim) and not may_have_grown:
                raise _contradiction(where, f"has --dim {model.dim} in model {name!r}")
            columns = encoding.columns or ()
            first = columns[: len(settings.features or ())] if may_have_grown else columns
            if settings.features and settings.features != first:
                names = f"--features {','.join(columns)!r}" if columns else "no names"
                raise _contradiction(where, f"has {names} in model {name!r}")
        if self._vectors:
            check_vectors(self._vectors, state, where)
        if state.models and state.origin.plain_distances != settings.plain_distances:
            log.warning(
                "%s was last learned %s --plain-distances. Check that this source differs.",
                *(where, "with" if state.origin.plain_distances else "without"),
            )

    def _start_from_prior(self) -> dict[str, Any]:
        """The options that --prior sets. An export also fixes the features, and may normalise."""
        name = self._settings.prior
        if name is None or name in _NAMED_PRIORS:
            return {"prior": name}
        try:
            metric = load(name)
        except (OmlError, OSError) as error:
            kinds = ", ".join(_NAMED_PRIORS)
            raise SettingsError(f"--prior takes {kinds} or an export. {error}") from None
        own, given = metric.encoding, self.start
        if given and given.features and own.features:
            if given.features != own.columns:
                raise SettingsError(f"--features differs from those of --prior: {own.columns}.")
        elif given and given.dim != own.dim:
            raise SettingsError(f"--prior has {own.dim} features, not {given.dim}.")
        self.start = own if own.features else given or own
        base = "cosine" if metric.normalises and self._settings.base == "auto" else None
        return {"prior": metric.get_mahalanobis_matrix(), "base": base or self._settings.base}


def _contradiction(where: str, fact: str) -> StateError:
    return StateError(
        f"The settings contradict the state in {where}, which {fact}. "
        "Use the same setting, or another --state."
    )
