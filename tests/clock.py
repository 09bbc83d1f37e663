class FakeClock:
    """Time that passes only when somebody sleeps."""

    def __init__(self):
        self._seconds = 1000.0

    def monotonic(self):
        return self._seconds

    def time(self):
        return 1_900_000_000 + self._seconds

    def sleep(self, seconds):
        self._seconds += seconds
