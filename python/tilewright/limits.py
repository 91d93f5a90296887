"""The limits on a model. Each is far above real use, and below where something would overflow or run out."""

from tilewright.errors import Error

# As in numpy, which holds the inputs and results.
MAX_RANK = 64
# Of a tensor, and so also the greatest size. Far below 2**63, so that sums and offsets can't overflow.
MAX_BYTES = 2**48
MAX_NODES = 250_000
# Of regions, and of types. Each level takes several of Python's 1,000 frames, and one of ONNX's takes more.
MAX_NESTING, MAX_ONNX_NESTING = 100, 40
# In textual IR, where a region takes two. MLIR's parser recurses with no limit of its own.
MAX_BRACKETS = 300
# Of a product of symbolic sizes, multiplied out.
MAX_TERMS = 10_000


def check_rank(rank: int) -> None:
    if rank > MAX_RANK:
        raise Error(f"a tensor can have at most {MAX_RANK} axes, not {rank}")


def check_nodes(count: int) -> None:
    if count > MAX_NODES:
        raise Error(f"the model has more nodes than the limit of {MAX_NODES:,}; split it, or use a loop")


def check_nesting(depth: int, what: str, limit: int = MAX_NESTING) -> None:
    if depth > limit:
        raise Error(f"{what} nest deeper than the limit of {limit}")
