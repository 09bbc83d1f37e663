"""Keeping a state and the vectors true to each other."""

from dataclasses import dataclass

from oml.features.vectors import Vectors
from oml.kafka.positions import shard_of
from oml.service.ownership import Ownership
from oml.service.rejects import Rejects
from oml.sources.chunk import WHOLE


@dataclass
class VectorsKeeper:
    vectors: Vectors
    ownership: Ownership
    rejects: Rejects

    def tick(self) -> None:
        """On standbys too. Raises once the vectors are those of another embedding."""
        self.vectors.refresh()
        shards = self.ownership.shards
        for shard in shards.values():
            shard.state.inputs.fingerprints = self.vectors.fingerprints()
        # Every instance reads every record, at every start. One of them keeps the bad ones, once.
        if first := shards.get(WHOLE) or shards.get(shard_of(0, model_per_key=True)):
            reached, letters = first.state.inputs.rejected_vectors, []
            for letter in self.vectors.feeds["items"].take_rejected():
                if letter.offset > reached.get(letter.origin, -1):
                    reached[letter.origin] = letter.offset
                    letters.append(letter)
            if letters:
                first.state.rejected.update(letter.reason for letter in letters)
                self.rejects.add(first.name, letters)
                self.ownership.changed(first)
