"""What every kind of TensorFlow model is brought to: one graph, with its inputs and outputs named."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from tilewright.errors import Error
from tilewright.frontends.input_shapes import Declared, Shapes


@dataclass(frozen=True)
class Request:
    """The user's arguments that decide which graph is imported."""

    shape: Shapes | None
    dtype: Any
    outputs: Sequence[str] | None
    signature: str | None


@dataclass(frozen=True)
class Source:
    """`feeds` has the node of each input, and `outputs` the tensor of each output, as "node:0".

    `captures` has the eager tensor behind some placeholders, which `owner` keeps alive. `variables` has
    the variable that such a tensor is the handle of.
    """

    graph: Any
    inputs: Mapping[str, Declared]
    feeds: Mapping[str, str]
    outputs: Mapping[str, str]
    captures: Mapping[str, Any] = field(default_factory=dict)
    owner: Any = None
    name: str = ""
    variables: Mapping[str, Any] = field(default_factory=dict)


@contextmanager
def failures_of(task: str) -> Iterator[None]:
    """TensorFlow and Keras raise exceptions of every kind, with long texts."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [""]
        # A failed trace has a traceback in its text, and the cause after that.
        cause = next((line for line in reversed(lines) if "Error: " in line), lines[0])
        raise Error(f"can't {task}: {cause[:400] or type(error).__name__}") from error
