"""The group lasso (Yuan and Lin 2006), for groups of consecutive atoms.

minimise ½‖x − aD‖² + λ Σ ‖a_g‖₂ + ½ρ‖a‖²
"""

from dictlearn_cli.coding.penalties import Kernel
from dictlearn_cli.coding.penalties.shrinkage import Shrinkage
from dictlearn_cli.compute.devices import Array, namespace_of


class GroupLasso(Shrinkage):
    def value(self, codes: Array) -> Array:
        return self._norms(codes) / self.settings.group_size

    def prox(self, codes: Array, step: float) -> Array:
        """Block soft thresholding: each group's norm shrinks by step · λ."""
        xp, settings = namespace_of(codes), self.settings
        codes = xp.maximum(codes, 0) if settings.positive_codes else codes
        norms = self._norms(codes)
        kept = xp.maximum(norms - step * (settings.lam or 0), 0) / xp.where(norms, norms, 1)
        return codes * kept / (1 + step * (settings.ridge or 0))

    @property
    def kernel(self) -> Kernel:
        return self.fista

    def _norms(self, codes: Array) -> Array:
        """For each entry, the l2 norm of its group."""
        xp, size = namespace_of(codes), self.settings.group_size
        groups = codes.reshape(len(codes), -1, size).astype(xp.float64)
        return xp.linalg.norm(groups, axis=2).astype(codes.dtype).repeat(size, axis=1)


PENALTY = GroupLasso
