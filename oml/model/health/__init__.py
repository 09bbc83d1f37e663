"""What has gone wrong with a model, judged against its own past. See docs/troubleshooting.md."""

from oml.model.health.health import Health, HealthView
from oml.model.health.problem import PROBLEMS, Problem
from oml.model.health.rejects import RejectedKeys

__all__ = ["PROBLEMS", "Health", "HealthView", "Problem", "RejectedKeys"]
