import numpy as np

import tilewright as tw
from support.programs import module_of
from tilewright import graph
from tilewright.backend.weight_block import gather_weights


def test_gathered_weights_keep_their_values_and_share_one_aligned_block():
    rng = np.random.default_rng(0)
    weights = [rng.integers(0, 100, (3 << 20) + k, "int8") for k in range(6)]
    module = module_of(
        lambda bb, i: sum(graph.astype(graph.take(w, i, axis=0), "int32") for w in weights),
        i=graph.Tensor((2,), "int64"),
    )
    gather_weights(module)
    starts = [array.ctypes.data for array in module.weights.values()]
    assert all(start % 64 == 0 for start in starts)
    assert max(starts) - min(starts) < sum(w.size for w in weights)
    assert tw.compile(module)([0, -1]).tolist() == [sum(int(w[k]) for w in weights) for k in (0, -1)]
