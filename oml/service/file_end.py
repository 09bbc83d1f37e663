"""The end of a file, where pages still wait: they are learned, but so that it can be undone.

A replay should end with all of its pages learned. But the file may grow, or another may follow,
with clicks on those pages. Then the shard first goes back to where it was.
"""

from collections import Counter
from dataclasses import dataclass

from oml.model.model import Model
from oml.service.backlog import in_turns
from oml.service.ingest import Ingest
from oml.service.shard import Shard
from oml.storage.inputs import Provisional


@dataclass
class FileEnd:
    ingest: Ingest

    def reach(self, shard: Shard) -> None:
        state, ingest = shard.state, self.ingest
        if state.inputs.provisional or not state.inputs.join.nbytes:
            return
        join = state.inputs.join.copy()
        pages = join.flush(ingest.joining.rules)
        models = [(name, state.models.get(name)) for name in ingest.model_names(pages)]
        before = [(name, model.state() if model else None) for name, model in models]
        state.inputs.provisional = Provisional(before, dict(state.rejected), join.counts())
        ingest.ownership.changed(shard)
        for some in in_turns(pages, ingest.vectors):
            ingest.learn(shard, some)
            ingest.publisher.heartbeat()

    def leave(self, shard: Shard, *, for_good: bool) -> None:
        """More has come. `for_good` is for a topic, where the served models must not go back."""
        state, ingest = shard.state, self.ingest
        provisional, state.inputs.provisional = state.inputs.provisional, None
        if not provisional:
            return
        if for_good:
            state.inputs.join.flush(ingest.joining.rules)
            state.inputs.join.watermark.recent.clear()  # the file's time is not the topic's
            return
        state.rejected = Counter(provisional.rejected)
        for name, tree in provisional.models:
            if state.models.pop(name, None):  # else it has been forgotten since
                ingest.publisher.remove_model(shard.name, name)
                shard.removed += 1
                if tree:
                    state.models[name] = Model.from_state(tree, ingest.factory.options)
                    ingest.publisher.add(shard.name, name, state.models[name])
