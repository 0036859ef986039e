"""The second peer: pyopencl. Usage: peer.py (result | all | launch) FILE.

It prints seconds, timed as in child.rs and launch.rs.
"""

import statistics
import sys
import time
from pathlib import Path

import numpy as np
import pyopencl as cl

ITEMS = 64
BATCH = 500
OPTIONS = ["-cl-std=CL3.0"]


def measure(task: str, file: Path) -> float:
    device = cl.get_platforms()[0].get_devices()[0]
    context = cl.Context([device])
    queue = cl.CommandQueue(context)
    numbers = np.ones(ITEMS, dtype=np.float32)
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    arrays = [cl.Buffer(context, flags, hostbuf=numbers) for _ in range(4)]

    start = time.perf_counter()
    if task == "all":
        program = cl.Program(context, [device], [file.read_bytes()]).build(OPTIONS)
        kernels = program.all_kernels()
        if len(kernels) != 100:
            sys.exit(f"{file} has {len(kernels)} kernels, not 100")
        return time.perf_counter() - start

    kernel = cl.Kernel(cl.Program(context, file.read_bytes()).build(OPTIONS), "k0")
    kernel.set_scalar_arg_dtypes([None, None, np.float32])
    kernel(queue, (ITEMS,), (ITEMS,), arrays[0], arrays[1], 2.0)
    cl.enqueue_copy(queue, numbers, arrays[0])
    if numbers[-1] != 2.0:
        sys.exit(f"the kernel wrote {numbers[-1]}, not 2")
    if task == "result":
        return time.perf_counter() - start

    turns = [index % 2 for index in range(BATCH)]
    batches: list[float] = []
    for _ in range(201):
        start = time.perf_counter()
        for turn in turns:
            y, x = arrays[2 * turn], arrays[2 * turn + 1]
            kernel(queue, (ITEMS,), (ITEMS,), y, x, 2.0 + turn)
        queue.finish()
        batches.append(time.perf_counter() - start)
    return statistics.median(batches) / BATCH


if __name__ == "__main__":
    print(measure(sys.argv[1], Path(sys.argv[2])))
