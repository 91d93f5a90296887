"""What `passes.run` refuses."""

import re

import pytest

import tilewright as tw


@pytest.mark.parametrize(
    ("pipeline", "message"),
    [
        (None, "a pipeline is a str or a list of them, not None"),
        (["simplify", 3], "a pipeline is a str or a list of them"),
        ("simplify,simplefy", 'there is no pass "simplefy"'),
        ("func.func(simplify)", "simplify runs on the whole module"),
        ("canonicalize{", "can't read the pipeline"),
    ],
)
def test_a_bad_pipeline_is_refused(pipeline, message):
    with pytest.raises(tw.Error, match=re.escape(message)):
        tw.passes.run(tw.parse(""), pipeline)
