"""A character-generating RNN as one recursive graph function, beside numpy and eager PyTorch.

The whole loop is native code: a closure for the cell, an `if` that ends it, and a List as the result.
The weights are seeded, not trained, so the names are nonsense.
"""

import string

import numpy as np
from timing import compare_with_pytorch

import tilewright as tw
from tilewright import graph
from tilewright.graph import prelude

LETTERS = string.ascii_letters + " .,;'-"
END, CATEGORIES, HIDDEN, LIMIT = len(LETTERS), 18, 128, 40
INT, STATE = graph.Tensor((), "int64"), graph.Tensor((HIDDEN,))


def make_layers():
    generator, combined = np.random.default_rng(5), CATEGORIES + END + 1 + HIDDEN
    shapes = [(HIDDEN, combined), (END + 1, combined), (END + 1, HIDDEN + END + 1)]
    return [tuple(generator.normal(0, 0.08, shape).astype("float32") for shape in (w, w[0])) for w in shapes]


def build(layers) -> tw.Module:
    to_hidden, to_output, to_scores = (
        lambda x, w=w, b=b: graph.bias_add(graph.dense(x, w), b) for w, b in layers
    )
    bb = graph.Builder()
    category, first, limit = (graph.Var(name, INT) for name in ("category", "first", "limit"))

    def one_hot(index, size):
        return graph.take(np.eye(size, dtype="float32"), index, axis=0)

    with bb.function("main", [category, first, limit]):
        topic = bb.emit(one_hot(category, CATEGORIES))

        def step(letter, hidden):
            combined = graph.concatenate([topic, one_hot(letter, END + 1), hidden])
            following = to_hidden(combined)
            scores = to_scores(graph.concatenate([following, to_output(combined)]))
            return graph.argmax(graph.log_softmax(scores)), following

        cell = bb.emit(graph.function([INT, STATE], step))

        def generate(again, letter, hidden, room):
            chosen, following = bb.emit(cell(letter, hidden))
            rest = again(chosen, following, room - 1)
            return graph.if_((chosen == END) | (room == 0), prelude.nil(INT), prelude.cons(chosen, rest))

        loop = graph.function([INT, STATE, INT], generate, prelude.List(INT), recursive=True)
        bb.emit_func_output(loop(first, graph.zeros((HIDDEN,)), limit))
    return bb.get()


def with_numpy(layers, category, letter, limit):
    to_hidden, to_output, to_scores = (lambda x, w=w, b=b: w @ x + b for w, b in layers)
    topic, letters = np.eye(CATEGORIES, dtype="float32")[category], np.eye(END + 1, dtype="float32")
    hidden, result = np.zeros(HIDDEN, "float32"), []
    while len(result) < limit:
        combined = np.concatenate([topic, letters[letter], hidden])
        hidden = to_hidden(combined)
        scores = to_scores(np.concatenate([hidden, to_output(combined)]))
        if (letter := np.argmax(scores - np.logaddexp.reduce(scores))) == END:
            break
        result.append(letter)
    return result


def for_pytorch(torch, layers):
    weights = [[torch.from_numpy(array) for array in layer] for layer in layers]
    linear, topics, letters = torch.nn.functional.linear, torch.eye(CATEGORIES), torch.eye(END + 1)

    def generate(category, letter, limit):
        topic, hidden, result = topics[category], torch.zeros(HIDDEN), []
        while len(result) < limit:
            combined = torch.cat([topic, letters[letter], hidden])
            hidden = linear(combined, *weights[0])
            scores = linear(torch.cat([hidden, linear(combined, *weights[1])]), *weights[2])
            if (letter := int(torch.log_softmax(scores, 0).argmax())) == END:
                break
            result.append(letter)
        return result

    return generate


def main() -> None:
    layers = make_layers()
    generate = tw.compile(build(layers), threads=1)
    prompts = [(category, LETTERS.index(first), LIMIT) for category, first in enumerate("RUSGERSPACHI")]
    for prompt in prompts:
        letters = generate(*prompt)
        assert letters == with_numpy(layers, *prompt)
        print(LETTERS[prompt[1]] + "".join(LETTERS[letter] for letter in letters))
    print("These match numpy's.")
    compare_with_pytorch(generate, lambda torch: for_pytorch(torch, layers), prompts)


if __name__ == "__main__":
    main()
