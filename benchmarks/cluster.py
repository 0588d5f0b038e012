"""A Dask cluster on loopback against local threads. `python -m benchmarks.cluster [images]`"""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import psutil
from distributed import Client
from PIL import Image

from benchmarks.processes import measure, print_table, workspace, write_noisy_files
from dictlearn_cli.arrays.metrics import psnr
from dictlearn_cli.batch.choice import open_runner

IMAGES = 200
EMPTY_TASKS = 1000
FILE = "scheduler.json"
LOOPBACK = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"


@contextmanager
def two_workers() -> Iterator[psutil.Process]:
    """Start a cluster, and yield the scheduler's process."""
    with ExitStack() as cleanup:
        processes = []
        for role in ["scheduler --port 0"] + ["worker --nthreads 1 --no-nanny"] * 2:
            line = f"-m dask {role} {LOOPBACK} --scheduler-file {FILE}".split()
            processes.append(subprocess.Popen([sys.executable, *line], stderr=subprocess.DEVNULL))
            cleanup.enter_context(processes[-1])
            cleanup.callback(processes[-1].kill)
        with Client(scheduler_file=FILE, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
        yield psutil.Process(processes[0].pid)


def cost_per_task(scheduler: psutil.Process) -> dict[str, float]:
    """CPU seconds that a task costs the two processes of which there is only one."""
    with open_runner(1, FILE) as runner:
        list(runner.map(max, range(10), 0))
        client_before, scheduler_before = time.process_time(), sum(scheduler.cpu_times()[:2])
        list(runner.map(max, range(EMPTY_TASKS), 0))
        return {
            "command": (time.process_time() - client_before) / EMPTY_TASKS,
            "scheduler": (sum(scheduler.cpu_times()[:2]) - scheduler_before) / EMPTY_TASKS,
        }


def main() -> None:
    with workspace() as picture:
        clean = picture[64:448, 64:448]
        write_noisy_files("noisy", clean, IMAGES)
        write_noisy_files("warm-up", clean, 8)
        measure("denoise warm-up -o warm")
        seconds = {"local": measure("denoise noisy -o local").seconds}
        with two_workers() as scheduler:
            measure(f"denoise warm-up -o warm --scheduler {FILE}")
            seconds["cluster"] = measure(f"denoise noisy -o cluster --scheduler {FILE}").seconds
            costs = cost_per_task(scheduler)

        def row(folder: str, where: str) -> tuple[str, ...]:
            paths = sorted(Path(folder).iterdir())
            same = sum(at.read_bytes() == Path("local", at.name).read_bytes() for at in paths)
            decibels = np.mean([psnr(clean, np.asarray(Image.open(at)), 255) for at in paths])
            rate = seconds["local"] / seconds[folder]
            return where, f"{seconds[folder]:.1f}", f"{rate:.0%}", f"{decibels:.2f} dB", str(same)

        print_table(
            f"`denoise` of {IMAGES} images of {clean.shape[0]}×{clean.shape[1]}, start to exit",
            ("Where", "Time (s)", "Rate", "PSNR", "Files equal to the local ones"),
            map(row, seconds, ("2 local threads", "2 workers of 1 thread")),
        )
        per_image = 2 * seconds["local"] / IMAGES
        print_table(
            "Cost of a task, and the worker threads that it allows",
            ("Process", "CPU time (ms)", "Threads at these images", "Threads at 10 s an image"),
            (
                (name, f"{1000 * cost:.2f}", f"{per_image / cost:.0f}", f"{10 / cost:.0f}")
                for name, cost in costs.items()
            ),
        )


if __name__ == "__main__":
    main()
