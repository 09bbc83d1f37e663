"""`OnlineMetric`: the service's encoder and learner, for a Python program."""
