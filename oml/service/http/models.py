"""Finding any model: live if this process learns it, else in the newest snapshot of its shard."""

from collections.abc import Collection
from dataclasses import replace

from oml.config.settings import Settings
from oml.events.keys import DEFAULT_MODEL
from oml.export.load import available
from oml.features.catalogue import Catalogue
from oml.model.model import Model
from oml.model.options import ModelOptions
from oml.model.view import ModelView
from oml.service.http import saved_models
from oml.service.http.replies import Refusal
from oml.service.http.saved_models import Listing, SavedModels, Served
from oml.service.http.schemas import ModelEntry, ModelsAnswer
from oml.service.http.workers import Workers
from oml.service.publisher import Published

_FRESH = 3
"""A saved model that was found within so many rechecks answers while the next is made."""
_CALIBRATED_ON = 4096


class Models:
    """For the HTTP thread. Files are read in a thread of their own, so live answers never wait."""

    def __init__(
        self, published: Published, settings: Settings, computing: Workers, reading: Workers
    ) -> None:
        self._published, self._computing, self._reading = published, computing, reading
        self._snapshots = SavedModels(settings.state)
        self._settings, self._renewing = settings, set[str]()
        self._base: tuple[object, ModelView] | None = None
        self._entries: dict[str, tuple[ModelView, ModelEntry]] = {}

    async def find(self, name: str, *, or_base: bool = False) -> Served:
        """A search gives the feedback that makes a model, so it may ask for the base until then."""
        view = self._published.view
        if name in view.models:
            return Served(name, view.models[name])
        recheck = saved_models.RECHECK_SECONDS
        found, age = self._snapshots.lately(name)
        if not found or not (age < _FRESH * recheck or name in self._renewing):
            arguments = name, view.shards, view.models, or_base
            return await self._reading.run(self._find_saved, *arguments)
        if age >= recheck / 2 and name not in self._renewing:  # so no request waits for it
            self._renewing.add(name)
            renewal = self._reading.submit(self._snapshots.find, name, view.shards)
            renewal.add_done_callback(lambda _: self._renewing.discard(name))
        return found

    async def answer(self) -> ModelsAnswer:
        listing = await self.listing()
        return await self._computing.run(listing.answer, self._published.view)

    async def listing(self) -> Listing:
        saved = await self._reading.run(self._snapshots.listing, self._published.view.shards)
        return await self._computing.run(self._with_live, saved)

    def _with_live(self, saved: Listing) -> Listing:
        """Only a model that has changed gets a new entry."""
        view, before, entries = self._published.view, self._entries, {}
        for name, model in view.models.items():
            known = name in before and before[name][0] is model
            entries[name] = before[name] if known else (model, Served(name, model).entry())
        self._entries = entries
        models = {**saved.models, **{name: entry for name, (_, entry) in entries.items()}}
        keys = {**saved.rejected_keys, **view.rejected_keys}
        return replace(saved, models=models, rejected_keys=keys)

    def _find_saved(
        self, name: str, owned: Collection[str], live: Collection[str], or_base: bool
    ) -> Served:
        if found := self._snapshots.find(name, owned):
            return found
        saved = self._snapshots.listing(owned)
        names = {*live, *saved.models}
        if not saved.complete or name in names:
            text = "A snapshot that may hold this model cannot be read. The service's log says why."
            raise Refusal(503, "model", text, {"retry-after": "5"})
        may_come = self._settings.model_per_key or name == DEFAULT_MODEL or names - {DEFAULT_MODEL}
        if or_base and may_come and (catalogues := self._published.catalogues):
            return Served(name, self._unlearned(catalogues[0]))
        raise Refusal(404, "model", f"There is no model {name!r:.300}. {available(names)}")

    def _unlearned(self, items: Catalogue) -> ModelView:
        """Made again when the catalogue has doubled."""
        if not self._base or self._base[0] != len(items).bit_length():
            size = len(items).bit_length()
            options = ModelOptions(objective="ranking", base=self._settings.base, refit=False)
            model = Model(items.dim or 1, options)
            if size:
                model.calibrate(items.sample(_CALIBRATED_ON))
            self._base = size, model.view()
        return self._base[1]
