"""The steps from each released form of a learner's state to the next. Pickles take them too."""

from oml.migrations.runner import Step

STEPS: list[Step] = []
