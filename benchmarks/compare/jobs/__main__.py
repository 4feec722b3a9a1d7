"""Run one job and print its result: `python -m benchmarks.compare.jobs MODULE.FUNCTION JSON`."""

import importlib
import json
import resource
import sys


def peak_megabytes() -> float:
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    # Linux's ru_maxrss starts from the size of the process that launched this one.
    with open("/proc/self/status") as status:
        line = next(line for line in status if line.startswith("VmHWM"))
    return int(line.split()[1]) * 1024 / 1e6


if __name__ == "__main__":
    module, function = sys.argv[1].split(".")
    job = getattr(importlib.import_module(f"benchmarks.compare.jobs.{module}"), function)
    result = job(**json.loads(sys.argv[2]))
    print("\nresult", json.dumps({**result, "peak_mb": peak_megabytes()}), flush=True)
