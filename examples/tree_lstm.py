"""A child-sum Tree-LSTM as one recursive graph function over a Tree, beside numpy and eager PyTorch."""

import numpy as np
from timing import compare_with_pytorch

import tilewright as tw
from tilewright import graph
from tilewright.graph import prelude

WORDS, HIDDEN = 1000, 128
INT, VECTOR = graph.Tensor((), "int64"), graph.Tensor((HIDDEN,))


def make_weights():
    """The embeddings, a word's share of the four gates and its bias, and the children's share."""
    generator = np.random.default_rng(0)
    shapes = [(WORDS, HIDDEN), (4 * HIDDEN, HIDDEN), (4 * HIDDEN,), (3 * HIDDEN, HIDDEN), (HIDDEN, HIDDEN)]
    return [generator.normal(0, 0.1, shape).astype("float32") for shape in shapes]


def random_tree(generator, size):
    """Of `size` nodes, each a word and up to three children."""
    count = min(size - 1, int(generator.integers(1, 4)))
    sizes = 1 + generator.multinomial(size - 1 - count, [1 / count] * count) if count else []
    return graph.Data(
        "Node", (int(generator.integers(WORDS)), [random_tree(generator, each) for each in sizes])
    )


def build(weights) -> tw.Module:
    embeddings, from_word, bias, from_children, from_child = weights
    bb, tree = graph.Builder(), graph.Var("tree", prelude.Tree(INT))
    with bb.function("main", [tree], graph.Tuple(VECTOR, VECTOR)) as encode:

        def node(word, children):
            own = bb.emit(graph.dense(graph.take(embeddings, word, axis=0), from_word) + bias)

            def add_child(sums, child):
                hidden, memory = bb.emit(encode(child))
                forget = graph.sigmoid(own[3 * HIDDEN :] + graph.dense(hidden, from_child))
                return sums[0] + hidden, sums[1] + forget * memory

            zero = graph.zeros((HIDDEN,))
            hidden, kept = bb.emit(prelude.fold(add_child, (zero, zero), children))
            enter, leave, update = bb.emit(
                graph.split(own[: 3 * HIDDEN] + graph.dense(hidden, from_children), 3)
            )
            memory = graph.sigmoid(enter) * graph.tanh(update) + kept
            return graph.sigmoid(leave) * graph.tanh(memory), memory

        bb.emit_func_output(graph.match(tree, Node=node))
    return bb.get()


def eager(weights, zero, sigmoid, tanh):
    """The same in any library of arrays."""
    embeddings, from_word, bias, from_children, from_child = weights

    def encode(tree):
        word, children = tree.fields
        own, total, kept = from_word @ embeddings[word] + bias, zero, zero
        for hidden, memory in map(encode, children):
            total, kept = total + hidden, kept + sigmoid(own[3 * HIDDEN :] + from_child @ hidden) * memory
        enter, leave, update = (own[: 3 * HIDDEN] + from_children @ total).reshape(3, HIDDEN)
        memory = sigmoid(enter) * tanh(update) + kept
        return sigmoid(leave) * tanh(memory), memory

    return encode


def main() -> None:
    weights, generator = make_weights(), np.random.default_rng(1)
    encode, trees = tw.compile(build(weights), threads=1), [random_tree(generator, 40) for _ in range(8)]
    with_numpy = eager(weights, np.zeros(HIDDEN, "float32"), lambda x: 1 / (1 + np.exp(-x)), np.tanh)
    for tree in trees:
        np.testing.assert_allclose(encode(tree), with_numpy(tree), atol=1e-5)
    print(f"{len(trees)} trees of 40 nodes match numpy's encodings.")

    def for_pytorch(torch):
        return eager([torch.from_numpy(w) for w in weights], torch.zeros(HIDDEN), torch.sigmoid, torch.tanh)

    compare_with_pytorch(encode, for_pytorch, [(tree,) for tree in trees])


if __name__ == "__main__":
    main()
