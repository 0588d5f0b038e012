"""The GPU beside two CPU threads: whether they agree, and how long each takes.

python -m benchmarks.gpu [FOLDER]
"""

import sys
import time
from collections.abc import Callable, Iterator

import numpy as np

from benchmarks import workload
from benchmarks.pictures import paths_in, psnr, read
from benchmarks.processes import print_table
from benchmarks.workload import THREADS
from dictlearn_cli import denoise, learn_atoms
from dictlearn_cli.coding.coder import Coder
from dictlearn_cli.compute.devices import namespace_for
from dictlearn_cli.io.shipped import shipped_denoiser
from dictlearn_cli.models.tuned.crops import Crops
from dictlearn_cli.models.tuned.tuning import Tuning, soap_for
from dictlearn_cli.optimise.loop import Training
from dictlearn_cli.settings.coding import CodingSettings
from dictlearn_cli.settings.errors import SettingsError
from dictlearn_cli.settings.training import OptimiserSettings, StoppingSettings
from dictlearn_cli.settings.tuning import DEFAULT_SIGMAS

SIGNALS = 1_000_000
TOLERANCE = 0.01


def cases() -> dict[str, Callable[[str], float]]:
    """Each takes a device and returns a figure of quality."""
    signals = workload.patches(workload.image_folder(), SIGNALS)
    atoms = learn_atoms(signals[:100_000], workload.N_ATOMS, threads=THREADS)
    pictures = [
        np.atleast_3d(read(path)).mean(axis=2, keepdims=True, dtype=np.float32)
        for path in paths_in(workload.image_folder())
    ]
    clean = np.tile(pictures[0], (4, 4, 1))
    noisy = clean + np.random.default_rng(0).normal(0, 25, clean.shape)

    def fista(device: str) -> float:
        settings = CodingSettings(lam=workload.LAMBDA).resolved(*atoms.shape, rms=0)
        codes, some = Coder(atoms, settings, device).code(signals, THREADS), slice(10_000)
        matrix = codes.to_csr(THREADS)[some]
        error = np.sum((signals[some] - matrix @ atoms) ** 2) / 2
        return float(error + workload.LAMBDA * np.abs(matrix.data).sum()) / matrix.shape[0]

    def first_pass(device: str) -> float:
        found = denoise(noisy, sigma=25, quality="fast", threads=THREADS, device=device)
        return psnr(found, clean)

    def tuning(device: str) -> float:
        optimiser = OptimiserSettings(batch_size=64, learning_rate=1e-4, momentum=0.9)
        model, crops = (
            shipped_denoiser(1),
            Crops(pictures, pictures, DEFAULT_SIGMAS, 0, False, 64, 0),
        )
        problem, stopping = Tuning(model, crops, THREADS), StoppingSettings(evaluate_every=30)
        training = Training(problem, soap_for(model), optimiser, stopping, 30)
        state = training.start(namespace_for(device).array(model.weights))
        training.run(state)
        return float(np.mean(state.history["objective"]))

    return {
        f"FISTA on {len(signals):,} patches: objective": fista,
        "`denoise --quality fast`: dB": first_pass,
        "`tune`, 30 steps of 64 crops: objective": tuning,
    }


def rows() -> Iterator[list[str]]:
    for name, case in cases().items():
        results = []
        for device in "cpu", "cuda":
            case(device)  # compiles the kernels
            start = time.perf_counter()
            results.append((case(device), time.perf_counter() - start))
        (cpu, cpu_seconds), (gpu, gpu_seconds) = results
        cells = [f"{value:.5g}, {seconds:.2f} s" for value, seconds in results]
        agree = "yes" if abs(gpu / cpu - 1) < TOLERANCE else "NO"
        yield [name, *cells, f"{cpu_seconds / gpu_seconds:.1f}×", agree]


if __name__ == "__main__":
    try:
        cuda = namespace_for("cuda").cuda
    except SettingsError as error:
        sys.exit(str(error))
    card = cuda.runtime.getDeviceProperties(cuda.Device().id)["name"].decode()
    print_table(card, ["Work", "CPU", "GPU", "Speed-up", "Within 1%"], rows())
