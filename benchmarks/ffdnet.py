"""FFDNet (Zhang, Zuo and Zhang 2018), a small convolutional network, as a peer. It needs PyTorch.

Its grey weights are not in this repository. They are read from an `.npz` file that holds `weight0`,
`bias0`, ..., `weight14`, `bias14`, with the batch normalisation folded in.
"""

from pathlib import Path

import numpy as np
import torch

LAYERS = 15


def precisions() -> list[str]:
    """Without the CPU's own bfloat16 products, PyTorch would emulate them, slowly."""
    return ["float32", "bfloat16"] if torch.cpu._is_avx512_bf16_supported() else ["float32"]


class FFDNet:
    def __init__(self, path: Path, precision: str) -> None:
        torch.set_num_threads(1)
        self.dtype = getattr(torch, precision)
        with np.load(path) as file:
            self.layers = [
                (self._tensor(file[f"weight{i}"]), torch.tensor(file[f"bias{i}"], dtype=self.dtype))
                for i in range(LAYERS)
            ]

    @torch.inference_mode()
    def __call__(self, noisy: np.ndarray, sigma: float) -> np.ndarray:
        """Denoise a grey picture of 0 to 255."""
        height, width = noisy.shape
        even = np.pad(noisy / 255, ((0, height % 2), (0, width % 2)), "edge")
        rows, columns = len(even) // 2, even.shape[1] // 2
        # Half-size channels: top left, bottom left, top right, bottom right; and then σ.
        phases = even.reshape(rows, 2, columns, 2).transpose(3, 1, 0, 2).reshape(4, rows, columns)
        x = self._tensor(np.vstack([phases, np.full((1, rows, columns), sigma / 255)])[None])
        for number, (weight, bias) in enumerate(self.layers):
            x = torch.nn.functional.conv2d(x.relu_() if number else x, weight, bias, padding=1)
        phases = x.float().numpy().reshape(2, 2, rows, columns)
        return 255 * phases.transpose(2, 1, 3, 0).reshape(even.shape)[:height, :width]

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.tensor(array, dtype=self.dtype).contiguous(memory_format=torch.channels_last)
