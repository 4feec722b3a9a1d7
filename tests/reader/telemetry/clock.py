class Clock:
    """Stands in for perf_counter. Time passes only when a test spends it."""

    def __init__(self):
        self.now = 1.0

    def __call__(self):
        return self.now

    def spend(self, seconds, result=None):
        self.now += seconds
        return result
