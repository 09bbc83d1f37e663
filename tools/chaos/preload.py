"""Imported once, by the process that the commands are forked from. It must start no thread."""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np

import oml.cli.main
import oml.cli.rollback
import oml.cli.wiring
import oml.events.decode
import oml.kafka.librdkafka_reader
import oml.model.model
import tools.chaos.run  # noqa: F401

oml.events.decode.warm_up()
oml.model.model.warm_up()
_ranker = oml.OnlineMetric(4)
for _query, *_shown in np.random.default_rng(0).normal(size=(300, 4, 4)):
    _ranker.learn_clicks(_query, _shown, [0])
