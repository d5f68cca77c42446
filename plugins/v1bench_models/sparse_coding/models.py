"""Models that encode whitened patches: LCA's coefficients, and the sparse deep belief net."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from benchmark_core import FeatureModel, Input, InputError
from v1bench_models.common.arguments import flag, whole
from v1bench_models.sparse_coding import rbm
from v1bench_models.sparse_coding.lasso import Lasso
from v1bench_models.sparse_coding.trained_weights import DBN_PATCH, PATCH, read_dbn, read_dictionary
from v1bench_models.sparse_coding.whitened_patches import tile, whiten

MAX_SIZE = 512
MAX_PATCHES = 64  # along a side


class PatchModel(FeatureModel):
    thread_safe = True

    def __init__(self, size: int, side: int, stride: int, wrap: bool) -> None:
        self.input = Input(size=whole("size", size, side, MAX_SIZE))
        self.side, self.stride = side, whole("stride", stride, 1, MAX_SIZE)
        self.wrap = flag("wrap", wrap)
        across = (size - side) // stride + 1
        if across > MAX_PATCHES:
            raise InputError(
                f"size={size} and stride={stride} give {across} patches along a side, and the "
                f"limit is {MAX_PATCHES}: lower the size or raise the stride."
            )
        self.batch_size = max(1, min(32, MAX_PATCHES**2 // across**2))

    def encode(self, patches: np.ndarray) -> dict[str, np.ndarray]:
        """(patch, pixel) -> (patch, channel) for each layer."""
        raise NotImplementedError

    def features(self, images: np.ndarray, layers: Sequence[str]) -> Mapping[str, np.ndarray]:
        patches = tile(whiten(images, self.wrap), self.side, self.stride)
        codes = self.encode(patches.reshape(-1, self.side**2))
        return {
            name: codes[name].reshape(*patches.shape[:3], -1).transpose(0, 3, 1, 2)
            for name in layers
        }


class LCA(PatchModel):
    """Codes each 16 x 16 patch as a sparse sum of `atoms` patterns learned from photographs.

    Patches are `stride` pixels apart. A larger `penalty` makes the code, a, sparser; the default is
    the dictionary's own. `weights` names a retrained file. `wrap` whitens as if opposite borders
    were joined, instead of mirroring the image.

    Grey images, (image, size, size), give (image, channel, patch row, patch column). With
    `rectify`, channels are [a]+ for every atom and then [-a]+, like firing rates.
    """

    def __init__(
        self,
        atoms: int = 512,
        size: int = 64,
        stride: int = 8,
        penalty: float | None = None,
        rectify: bool = True,
        weights: str | Path | None = None,
        wrap: bool = False,
    ) -> None:
        super().__init__(size, PATCH, stride, wrap)
        if penalty is not None and (isinstance(penalty, str | bool) or not 0.01 <= penalty <= 100):
            raise InputError(f"penalty must be a number from 0.01 to 100, not {penalty!r}.")
        dictionary, learned_penalty = read_dictionary(atoms, weights)
        self.lasso = Lasso(dictionary)
        self.penalty = penalty or learned_penalty
        self.rectify = flag("rectify", rectify)

    def encode(self, patches: np.ndarray) -> dict[str, np.ndarray]:
        a = self.lasso(patches, self.penalty)
        return {"features": np.hstack([a, -a]).clip(min=0) if self.rectify else a}


class SparseDBN(PatchModel):
    """Two layers of 200 sparse units, learned from photographs, that read 14 x 14 patches.

    Patches are `stride` pixels apart, and `weights` names a retrained file. `wrap` whitens as if
    opposite borders were joined, instead of mirroring the image.

    Grey images, (image, size, size), give each unit's probability of being on, (image, 200, patch
    row, patch column).
    """

    layers = tuple(rbm.RECIPES)

    def __init__(
        self, size: int = 56, stride: int = 7, weights: str | Path | None = None, wrap: bool = False
    ) -> None:
        super().__init__(size, DBN_PATCH, stride, wrap)
        self.machines = read_dbn(weights)

    def encode(self, patches: np.ndarray) -> dict[str, np.ndarray]:
        # Dividing by sigma^2 magnifies rounding 400 times a layer, too much for float32.
        x = rbm.normalise(patches.astype(np.float64))
        codes = {}
        for name, machine in self.machines.items():
            x = machine(x)
            codes[name] = x.astype(np.float32)
        return codes
