"""Time a bundle in a process that imports nothing else. `benchmarks.runtime` starts it.

Arguments: the bundle, a recording, and a camera file if the recording contains images.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np

WARM_UP_STEPS = 20  # excluded from the statistics


def main(bundle: str, recording: str, camera_file: str = "") -> None:
    sys.path.insert(0, bundle)
    from front_end import open_front_end
    from navigator import Navigator

    navigator, seconds = Navigator(bundle), []
    preprocessor = open_front_end(navigator.manifest, camera_file) if camera_file else None
    with Path(recording).open("rb") as file:  # a step at a time, so that it adds no memory
        while file.peek(1):
            is_first_step, image, goal, tilt = (np.load(file) for _ in range(4))
            if is_first_step:
                navigator.reset()
            start = time.perf_counter()
            navigator.step(preprocessor.mask(image, tilt) if preprocessor else image, goal, tilt)
            seconds.append(time.perf_counter() - start)
    median, p99 = 1e3 * np.percentile(seconds[WARM_UP_STEPS:], [50, 99])
    # `ru_maxrss` would report the parent's peak, which survives fork and exec.
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
    print(
        json.dumps(
            {"steps": len(seconds) - WARM_UP_STEPS, "median": median, "p99": p99, "peak": peak}
        )
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
