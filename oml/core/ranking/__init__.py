"""Learning from feedback about order: triplets, clicks, similar pairs, scores and labels."""

from oml.core.ranking.evaluation import evaluate
from oml.core.ranking.ranker import Ranker

__all__ = ["Ranker", "evaluate"]
