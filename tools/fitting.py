"""What the trainings of the shipped weights share. They run in PyTorch, on a GPU if there is one.

The networks are small, so a GPU finishes each operation sooner than Python can start the next. A
step is therefore recorded once as a CUDA graph and replayed. Such a step may not wait for the GPU,
and whatever changes from step to step, such as the learning rate, has to be a tensor that is
changed in place.
"""

import time
from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
_STARTED = time.monotonic()
# PyTorch's manual asks for a few ordinary runs before a graph is recorded.
_REHEARSALS = 3
# A GPU runs behind Python. Waiting for it after so many steps keeps the clock honest.
_STEPS_BETWEEN_WAITS = 16


def captured(step: Callable[[], None]) -> Callable[[], None]:
    """`step` as a CUDA graph. This runs it a few times, so start with a learning rate of zero."""
    if DEVICE.type == "cpu":
        return step
    aside = torch.cuda.Stream()
    aside.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(aside):
        for _ in range(_REHEARSALS):
            step()
    torch.cuda.current_stream().wait_stream(aside)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        step()
    return graph.replay


def schedule(steps: int, minutes: float, warm_up: int, falling: float) -> Iterator[float]:
    """The factor on the learning rate, step by step: it rises, stays at one, and falls to zero.

    It falls over the last share `falling` of the run. The run is shortened as needed to end within
    `minutes` of the start of the program.
    """
    began = time.monotonic()
    seconds = max(_STARTED + 60 * minutes - began, 1e-9)
    for step in range(steps):
        if DEVICE.type == "cuda" and step % _STEPS_BETWEEN_WAITS == 0:
            torch.cuda.synchronize()
        progress = max(step / steps, (time.monotonic() - began) / seconds)
        if progress >= 1:
            return
        yield min((step + 1) / warm_up, 1, (1 - progress) / falling)


def clipped(gradients: Iterable[Tensor], limit: Tensor | float) -> list[Tensor]:
    """Scaled down to a joint norm of at most `limit`. If any is not finite, all become zero."""
    gradients = list(gradients)
    flat = torch.cat([gradient.flatten() for gradient in gradients])
    flat = (flat * (limit / flat.norm()).clamp(max=1)).nan_to_num(0, 0, 0)
    parts = flat.split([gradient.numel() for gradient in gradients])
    return [part.view(gradient.shape) for part, gradient in zip(parts, gradients, strict=True)]


def orthogonalised(matrices: Tensor) -> Tensor:
    """About the nearest orthogonal matrices, by five Newton-Schulz steps with Muon's constants."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-9)
    for _ in range(5):
        gram = x @ x.mT
        x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
    return x


class Muon:
    """Orthogonalised momentum (Jordan et al. 2024) for matrices, and Adam for the other weights.

    A matrix's step is scaled to the RMS of a typical step of Adam (Liu et al. 2025), so one rate
    serves both. Set it with `rate.fill_`.
    """

    # Adam's usual decays, Muon's usual momentum, and the RMS that Liu et al. give.
    BETAS, MOMENTUM, ADAM_RMS = (0.9, 0.98), 0.95, 0.2

    def __init__(
        self, matrices: list[Tensor], others: list[Tensor], decay: float, max_norm: float
    ) -> None:
        """`decay` is the matrices' weight decay, and `max_norm` bounds the gradient's norm."""
        self.weights, self.decay, self.max_norm = matrices + others, decay, max_norm
        self.rate, self.count = torch.zeros((), device=DEVICE), torch.zeros((), device=DEVICE)
        # Matrices of one shape are stacked, which takes far fewer operations.
        self.alike: dict[torch.Size, list[int]] = {}
        for at, matrix in enumerate(matrices):
            self.alike.setdefault(matrix.shape, []).append(at)
        self.momenta = {
            shape: torch.zeros(len(places), *shape, device=DEVICE)
            for shape, places in self.alike.items()
        }
        self.others = slice(len(matrices), None)
        self.mean, self.square = torch.zeros(2, sum(map(Tensor.numel, others)), device=DEVICE)

    def minimise(self, loss: Tensor) -> None:
        """Take one step down the gradient of `loss`."""
        gradients = clipped(torch.autograd.grad(loss, self.weights), self.max_norm)
        with torch.no_grad():
            for shape, places in self.alike.items():
                self._move_matrices(shape, torch.stack([gradients[at] for at in places]))
            self._move_others(torch.cat([one.flatten() for one in gradients[self.others]]))

    def _move_matrices(self, shape: torch.Size, gradients: Tensor) -> None:
        matrices = [self.weights[at] for at in self.alike[shape]]
        momentum = self.momenta[shape].lerp_(gradients, 1 - self.MOMENTUM)
        direction = orthogonalised(gradients.lerp(momentum, self.MOMENTUM))
        moves = self.ADAM_RMS * max(shape) ** 0.5 * direction + self.decay * torch.stack(matrices)
        torch._foreach_sub_(matrices, (self.rate * moves).unbind())

    def _move_others(self, gradient: Tensor) -> None:
        (first, second), others = self.BETAS, self.weights[self.others]
        self.count += 1
        mean = self.mean.lerp_(gradient, 1 - first) / (1 - first**self.count)
        square = self.square.lerp_(gradient**2, 1 - second) / (1 - second**self.count)
        moves = (self.rate * mean / (square.sqrt() + 1e-8)).split([one.numel() for one in others])
        torch._foreach_sub_(others, [m.view_as(w) for m, w in zip(moves, others, strict=True)])
