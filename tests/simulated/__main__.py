"""python -m tests.simulated [--cpu-as-cuda] script.py ARGS: `feedline run` on a simulated device.

With FEEDLINE_TEST_GPU=1 it uses the real device.
"""

import argparse
import os
import sys

from feedline.executor import places
from feedline.executor.cuda.runtime import require_devices


def turn_cpu_places_into_cuda():
    """Make the front door hand out CUDA places wherever a script asks for the CPU."""
    import feedline.paddle.fluid as fluid

    def cpu_places(device_count=None):
        visible = require_devices()
        return [places.CUDAPlace(i % visible) for i in range(len(places.cpu_places(device_count)))]

    def parallel_executor(self, use_cuda, *args, **kwargs):
        selected = ",".join(str(place.device_id) for place in cpu_places())
        os.environ["FLAGS_selected_gpus"] = selected  # noqa: SIM112 (Paddle's spelling)
        construct(self, True, *args, **kwargs)

    for module in (fluid, fluid.core, getattr(fluid, "framework", fluid)):
        module.CPUPlace, module.cpu_places = places.CUDAPlace, cpu_places
    construct, fluid.ParallelExecutor.__init__ = fluid.ParallelExecutor.__init__, parallel_executor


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
