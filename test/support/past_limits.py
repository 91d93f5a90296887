"""Models of any depth or size, and a row for each way to pass a limit. A worker process can import this."""

import onnx
from onnx import helper

import tilewright as tw
from frontends.onnx_models import floats, integers, make_model, program
from support.programs import module_of
from tilewright import graph, limits

VECTOR, FAR = graph.Tensor((2,)), 100_000


def text_of(type):
    return f"func.func private @f({type})"


def aliases(count, inside):
    lines = [f"!t{k + 1} = tuple<{inside.format(f'!t{k}')}>" for k in range(count)]
    return "\n".join(["!t0 = f32", *lines, text_of(f"!t{count}")])


def doubling_calls(count):
    call = "func.call @f{0}({1}) : (!t) -> !t"
    bodies = [f"%a = {call.format(k + 1, '%x')}\n%y = {call.format(k + 1, '%a')}" for k in range(count)]
    bodies += ['%y = "graph.exp"(%x) : (!t) -> !t']
    each = [f"func.func @f{k}(%x: !t) -> !t {{ {text}\nreturn %y : !t }}" for k, text in enumerate(bodies)]
    return "\n".join(["!t = tensor<2xf32>", *each]).replace("@f0", "@main")


def onnx_functions(count, calls):
    model = make_model([helper.make_node("F0", ["x"], ["y"], domain="own")], {"x": floats(2)})
    for k in range(count):
        op, domain = (f"F{k + 1}", "own") if k + 1 < count else ("Neg", "")
        nodes = [helper.make_node(op, [f"v{n}"], [f"v{n + 1}"], domain=domain) for n in range(calls)]
        model.functions.append(
            helper.make_function("own", f"F{k}", ["v0"], [f"v{calls}"], nodes, model.opset_import)
        )
    return model


def onnx_branches(count):
    """Built in place, since protobuf won't copy or parse what is nested so deep."""
    model = make_model([], {"x": floats(2), "c": integers(dtype="bool")})
    inner = model.graph
    for k in range(count):
        other = helper.make_graph([], "", [], [helper.make_empty_tensor_value_info("x")])
        node = inner.node.add()
        node.CopyFrom(helper.make_node("If", ["c"], [inner.output[0].name], else_branch=other))
        inner = node.attribute.add(name="then_branch", type=onnx.AttributeProto.GRAPH).g
        inner.output.add(name=f"y{k}")
    inner.node.append(helper.make_node("Neg", ["x"], [inner.output[0].name]))
    return model


def many_nodes():
    model = make_model([], {"x": floats(2)})
    one = onnx.GraphProto(node=[helper.make_node("Neg", ["x"], ["y"])]).SerializeToString()
    model.graph.MergeFromString(one * (limits.MAX_NODES + 1))
    return model


def branches(count):
    def nest(c, x, left):
        return graph.if_(c, lambda: nest(c, x, left - 1), x) if left else -x

    return module_of(lambda _, c, x: nest(c, x, count), c=graph.Tensor((), "bool"), x=VECTOR)


def branches_as_text(count):
    start, end = '%y = "graph.if"(%c) ({\n', "}, { vector.yield %x : !t }) : (!c) -> !t\n"
    levels = "".join(start.replace("%y", f"%y{k}") for k in range(count)) + "vector.yield %x : !t"
    levels += "".join(f"{end}vector.yield %y{k} : !t" for k in range(count - 1, 0, -1)) + end
    head = "!t = tensor<2xf32>\n!c = tensor<i1>\nfunc.func @main(%c: !c, %x: !t) -> !t {\n"
    return f"{head}{levels}return %y0 : !t }}"


def wrapped(value, count, wrap):
    for _ in range(count):
        value = wrap(value)
    return value


BRACKETS, NODES = "brackets nest deeper than the limit of 300", "more nodes than the limit of 250,000"
REGIONS, TYPES = "closures nest deeper than the limit of 100", "types nest deeper than the limit of 100"
SUBGRAPHS, RANK = "subgraphs nest deeper than the limit of 40", "at most 64 axes, not 65"
SUMS = "*".join(f"(a{k} + b{k})" for k in range(40))
PAST = {
    "rank in IR": (
        RANK,
        lambda: tw.compile(tw.parse(f"func.func @main(%x: tensor<{'1x' * 65}f32>) {{return}}")),
    ),
    "rank in ONNX": (RANK, lambda: tw.from_onnx(program("", "y = Neg (x)", x=floats(*[1] * 65)).model)),
    "rank in the builder": (RANK, lambda: graph.Tensor([1] * 65)),
    "bytes": ("limit of 2**48", lambda: graph.Tensor((2**32, 2**32))),
    "bytes of an empty tensor": ("limit of 2**48", lambda: graph.Tensor((2**32, 0, 2**32))),
    "nodes in IR": (NODES, lambda: tw.parse('"graph.shape"\n' * (limits.MAX_NODES + 1))),
    "nodes in ONNX": (NODES, lambda: tw.from_onnx(many_nodes())),
    "nodes in MXNet": (NODES, lambda: tw.from_mxnet(f'{{"nodes": {[0] * (limits.MAX_NODES + 1)}}}')),
    "nodes of ONNX's functions": (NODES, lambda: tw.from_onnx(onnx_functions(39, 2))),
    "nodes of calls": (NODES, lambda: tw.compile(tw.parse(doubling_calls(40)))),
    "lists": (BRACKETS, lambda: tw.parse(f"module attributes {{a.b = {'[' * FAR}{']' * FAR}}} {{}}")),
    "modules": (BRACKETS, lambda: tw.parse("module {" * FAR + "}" * FAR)),
    "types in IR": (BRACKETS, lambda: tw.parse(text_of("tuple<" * FAR + ">" * FAR))),
    "function types": (BRACKETS, lambda: tw.parse(text_of("() -> (" * FAR + ")" * FAR))),
    "aliases": (BRACKETS, lambda: tw.parse(aliases(5000, "{0}"))),
    "doubling aliases": ("more parts than the limit", lambda: tw.parse(aliases(60, "{0}, {0}"))),
    "operators": (
        "this expression nest deeper than the limit of 300",
        lambda: tw.parse(f"#m = affine_map<(d) -> ({'-' * FAR}d)>"),
    ),
    "terms": ("more terms than the limit", lambda: tw.parse(text_of(f'tensor<?xf32, ["{SUMS}"]>'))),
    "branches in the builder": (REGIONS, lambda: branches(5000)),
    "branches in IR": (REGIONS, lambda: tw.parse(branches_as_text(101))),
    "types in the builder": (TYPES, lambda: wrapped(VECTOR, 5000, graph.Tuple)),
    "tuples in the builder": (
        TYPES,
        lambda: module_of(lambda _, x: wrapped(x, 5000, lambda inner: (inner,)), x=VECTOR),
    ),
    "branches in ONNX": (SUBGRAPHS, lambda: tw.from_onnx(onnx_branches(2000))),
    "functions in ONNX": (SUBGRAPHS, lambda: tw.from_onnx(onnx_functions(2000, 1))),
}


def attempt(name):
    PAST[name][1]()
