"""python -m tests.simulated [--cpu-as-cuda] script.py ARGS: `feedline run` on a simulated device.

With FEEDLINE_TEST_GPU=1 it uses the real device.
"""

import argparse
import os
import sys

from feedline.executor import places
from feedline.executor.cuda.runtime import require_devices


def turn_cpu_places_into_cuda():
    """Hand out CUDA places wherever a script asks for the CPU, as many as CPU_NUM says."""
    on_cpu, on_cuda = places.cpu_places, places.cuda_places

    def cpu_places(device_count=None):
        return [places.CUDAPlace(i % require_devices()) for i in range(len(on_cpu(device_count)))]

    # Before the front door is imported, so that ParallelExecutor and the defaults get these too.
    places.cpu_places = cpu_places
    places.cuda_places = lambda ids=None: cpu_places() if ids is None else on_cuda(ids)
    from feedline.paddle import fluid

    fluid.CPUPlace = fluid.core.CPUPlace = places.CUDAPlace


def run(options):
    from feedline.cli import main

    if options.cpu_as_cuda:
        turn_cpu_places_into_cuda()
    try:
        return main(["run", options.script, *options.args])
    except SystemExit as stop:
        return stop.code


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulated", description=__doc__)
    parser.add_argument("--cpu-as-cuda", action="store_true", help="run CPU places on the device")
    parser.add_argument("--devices", type=int, default=4, help="how many devices to simulate")
    parser.add_argument("script")
    parser.add_argument("args", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    if os.environ.get("FEEDLINE_TEST_GPU") == "1":
        require_devices()
        return run(options)

    from tests.simulated.modules import simulate

    with simulate(options.devices) as machine:
        status = run(options)
        violations = machine.drain()
    return "\n".join(["The simulated device found:", *violations[:10]]) if violations else status


if __name__ == "__main__":
    sys.exit(main())
