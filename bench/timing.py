"""The way in which every peer is timed."""

import statistics
import time
from collections.abc import Callable


def median_ms(run: Callable[[], object], seconds: float = 2.0) -> float:
    for _ in range(3):
        run()
    times: list[float] = []
    stop = time.perf_counter() + seconds
    while len(times) < 10 or time.perf_counter() < stop:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)
