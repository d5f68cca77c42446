"""A layer's RDMs, from inner products, so that its features never have to fit in memory."""

from collections.abc import Mapping

import numpy as np

from benchmark_core.protocol.feature_matrix import FeatureMatrix
from benchmark_core.scoring.distances import squared_distances
from benchmark_core.scoring.gram import gram_matrix
from benchmark_core.scoring.rdm import rdm_from_products


class Products:
    """For stored rows d_i and the centred origin o: all d_i.d_j, the means of d_i, and d_i.o."""

    def __init__(self, matrix: FeatureMatrix, rows: np.ndarray | None, dtype: type, device: str):
        origin = matrix.origin - matrix.origin.mean(dtype=np.float64)
        probes: np.ndarray = np.column_stack(
            [np.full(matrix.width, 1 / matrix.width), origin]
        ).astype(dtype)

        def read(part: slice, columns: slice) -> np.ndarray:
            own = matrix.read(part if rows is None else rows[part], columns)
            return own.astype(dtype, copy=False)

        n = matrix.n if rows is None else len(rows)
        with np.errstate(invalid="ignore", over="ignore"):
            self.gram, sums = gram_matrix(read, n, matrix.column_blocks(), device, probes)
        self.means, self.along = sums.T
        self.origin_square = float(np.square(origin, dtype=np.float64).sum())
        self.width = matrix.width

    def centred(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Products of the patterns d_i + origin, each less its mean; and their terms' size."""
        gram, means, along = self.gram[np.ix_(rows, rows)], self.means[rows], self.along[rows]
        products = gram - self.width * np.outer(means, means) + along + along[:, None]
        return products + self.origin_square, np.diag(gram) + self.origin_square


def model_rdms(
    matrix: FeatureMatrix,
    wanted: Mapping[tuple[int, str], np.ndarray],
    shared: Products | None = None,
    device: str = "cpu",
) -> dict[tuple[int, str], np.ndarray]:
    """For each (number, distance), the condensed RDM of these rows of `matrix`.

    `shared` are the products of all its rows, if the readout has computed them already.
    """
    rdms, own = {}, dict[int, Products]()
    for (number, distance), rows in wanted.items():
        if not shared and number not in own:
            own[number] = Products(matrix, rows, np.float32, device)
        products, among = (shared, rows) if shared else (own[number], np.arange(len(rows)))
        if distance == "euclidean":
            rdms[number, distance] = squared_distances(products.gram[np.ix_(among, among)])
            continue
        centred, size = products.centred(among)
        rdm = rdm_from_products(centred, np.zeros(len(rows)))
        if not (np.diag(centred) > 1e-3 * size).all() or np.ptp(rdm) <= 1e-3:
            # A nearly flat pattern or RDM: in float32, we would be ranking rounding errors.
            centred, size = Products(matrix, rows, np.float64, device).centred(np.arange(len(rows)))
            rdm = rdm_from_products(centred, 1e-12 * size)
        rdms[number, distance] = rdm
    return rdms
