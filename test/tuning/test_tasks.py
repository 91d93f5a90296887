"""Which kernels are tasks, and whose turn is next."""

import tilewright as tw
from support.graphs import random
from support.programs import module_of
from support.schedules import matmul
from support.tuning import layers, tune_pretending
from tilewright import graph, tuning
from tilewright.tuning import table


def test_equal_kernels_are_one_task():
    product, softmax = tuning.extract_tasks(layers(), threads=1, dims={"n": [128, 16]})
    assert (product.calls, softmax.calls) == (3, 1)
    assert product.sizes == ({"n": 16}, {"n": 128})
    assert [each.role for each in product.args_info] == ["input", "weight", "output"]
    assert str(product.args_info[0].type) == "float32(n, 16)"


def test_a_key_ignores_the_names_of_symbols_but_not_sizes_threads_or_targets():
    def key(rows="n", target="cpu:haswell", threads=1):
        return tuning.extract_tasks(layers(rows), target, threads)[0].key

    assert key() == key("sequence")
    assert len({key(), key(32), key(threads=2), key(target="cpu:znver3")}) == 4


def test_equal_kernels_at_other_sizes_are_measured_at_all_of_them():
    shapes = {"x": graph.Tensor(("a", 16), "float32"), "y": graph.Tensor(("b", 16), "float32")}
    module = module_of(lambda _, x, y: (x @ random(16, 16), y @ random(16, 16, seed=1)), **shapes)
    (task,) = tuning.extract_tasks(module, dims={"a": 1, "b": [512, 4096]})
    assert task.sizes == ({"a": 1}, {"a": 512}, {"a": 4096})


def test_a_scheduled_kernel_is_left_alone(database):
    result = tw.tune(matmul().schedule().mod, database=database, show=False)
    assert result.tasks == []
    assert "nothing to tune" in table.lines(result)[-1]


def test_tasks_are_weighted_by_their_share_of_the_time(database):
    result, _ = tune_pretending(database, None, layers(), space=lambda sch: [])
    assert [task.share for task in result.tasks] == [0.75, 0.25]


def progress(share, history=(), trials=1):
    task = tuning.extract_tasks(matmul().module)[0]
    return tuning.TaskProgress(task, 1.0, share, trials=trials, history=[(0, 0, gain) for gain in history])


def test_round_robin_gives_each_a_turn():
    tasks, order = [progress(0.1), progress(0.9)], []
    for _ in range(4):
        (chosen := tuning.RoundRobin().next_task(tasks)).history.append((0, 0, 1))
        order.append(chosen.share)
    assert order == [0.9, 0.1, 0.9, 0.1]


def test_expected_gain_follows_the_time_and_the_progress():
    choose = tuning.ExpectedGain().next_task
    assert choose([progress(0.1), progress(0.9)]).share == 0.9
    assert choose([progress(0.1), progress(0.9, [1] * 30, trials=240)]).share == 0.1
    assert choose([progress(0.3, [1, 1.2], 16), progress(0.7, [1, 1], 16)]).share == 0.3
