"""The strategies, the mutators and the cost model, on speeds that are made up."""

import math
import statistics
from random import Random

import numpy as np
import pytest

import tilewright as tw
from support.schedules import matmul, softmax
from support.tuning import context_for, split_rows, started
from tilewright import tuning
from tilewright.tuning.search.sketches import crossed, sketch_of


def tiles(sch):
    i, j, k = sch.get_loops("C")
    (i0, i1), (j0, j1), (k0, k1) = (sch.split(x, sch.sample_perfect_tile(x, 2, -1)) for x in (i, j, k))
    sch.reorder(i0, j0, k0, k1, i1, j1)


SPACE = tuning.ScheduleFn(tiles)
LARGE_PROGRAM = matmul(1024, 1024, 1024)


def large_context(space=SPACE, target="cpu:haswell", **options):
    """The cost model reads the CPU's registers and caches, so the host's would change what a seed finds."""
    return context_for(LARGE_PROGRAM.module, space, target=target, **options)


def speed_of(candidate):
    """A hill whose top is one of 1,331 tilings."""
    inner = [math.log2(factors[1]) for factors in candidate.sch.trace.decisions.values()]
    return 1 / (1 + sum(abs(a - b) for a, b in zip(inner, (2, 5, 8), strict=True)))


def result_of(candidate):
    return tuning.RunnerResult((1.0,), (speed_of(candidate),))


def search(strategy, seed=0, database=None):
    started(strategy, SPACE, large_context(seed=seed, database=database))
    batches = []
    while (candidates := strategy.generate_measure_candidates()) is not None:
        strategy.notify_runner_results(list(map(result_of, candidates)))
        batches.append(candidates)
    strategy.post_tuning()
    return batches


@pytest.mark.parametrize("kind", [tuning.ReplayTrace, tuning.EvolutionarySearch])
def test_batches_add_up_to_the_total(kind):
    batches = search(kind(num_trials_per_iter=7, num_trials_total=20))
    assert list(map(len, batches)) == [7, 7, 6]
    assert len({str(each.sch) for batch in batches for each in batch}) == 20
    assert [str(each.type) for each in batches[0][0].args_info] == ["float32(1024, 1024)"] * 3


def test_a_small_space_ends_unless_a_total_is_asked_for():
    space = tuning.ScheduleFn(split_rows)
    for total, expected in (None, [4, 2]), (10, [4, 4, 2]):
        strategy = started(tuning.ReplayTrace(4, total), space, context_for(matmul().module, space))
        assert list(map(len, iter(strategy.generate_measure_candidates, None))) == expected


def test_a_seed_repeats_a_search():
    def programs(seed):
        return [str(each.sch) for batch in search(tuning.EvolutionarySearch(4, 8), seed) for each in batch]

    assert programs(0) == programs(0) != programs(1)


def test_a_strategy_has_to_be_started():
    with pytest.raises(tw.Error, match="then pre_tuning first"):
        tuning.ReplayTrace().generate_measure_candidates()
    with pytest.raises(tw.Error, match="num_trials_per_iter must be"):
        tuning.ReplayTrace(0)


def test_evolution_climbs_higher_than_chance():
    def best(make):
        runs = [search(make(), seed) for seed in range(3)]
        return statistics.mean(max(speed_of(each) for batch in run for each in batch) for run in runs)

    evolved = best(lambda: tuning.EvolutionarySearch(8, 48, population_size=32))
    assert evolved > 1.5 * best(lambda: tuning.ReplayTrace(8, 48))


def test_evolution_starts_from_the_database(tmp_path):
    database, (earlier,) = tuning.Database(tmp_path / "tuning.db"), search(tuning.ReplayTrace(60, 60), seed=5)
    task = large_context().task
    for each in earlier:
        database.add(
            tuning.Record(task.key, each.sch.trace.as_json(), task.sizes, [1], [speed_of(each)]), task.text
        )

    def first_batches(database):
        runs = [search(tuning.EvolutionarySearch(8, 8), seed, database) for seed in range(4)]
        return [each for (batch,) in runs for each in batch]

    informed, blind = first_batches(database), first_batches(None)
    assert not {str(each.sch) for each in informed} & {str(each.sch) for each in earlier}
    assert statistics.mean(map(speed_of, informed)) > 1.5 * statistics.mean(map(speed_of, blind))


def test_the_cost_model_ranks_unseen_candidates():
    (candidates,), model = search(tuning.ReplayTrace(160, 160)), tuning.XGBModel()
    context, seen, unseen = large_context(), candidates[:100], candidates[100:]
    model.update(context, seen, list(map(result_of, seen)))
    ranks = np.array([model.predict(context, unseen), list(map(speed_of, unseen))]).argsort().argsort()
    assert np.corrcoef(ranks)[0, 1] > 0.6


@pytest.mark.parametrize("rows", [96, "m"])
def test_a_tile_mutation_changes_one_decision_and_still_fits(rows):
    program, random = matmul(rows, 64, 30), Random(0)
    sch = program.schedule()
    for each in sch.get_loops("C"):
        sch.split(each, sch.sample_perfect_tile(each, 3, max_innermost_factor=8))
    trace = sch.trace
    for _ in range(40):
        changed = tuning.MutateTileSize().apply(trace, random)
        assert sum(changed.decisions[inst] != old for inst, old in trace.decisions.items()) == 1
        assert all(factors[-1] <= 8 for factors in changed.decisions.values())
        (trace := changed).apply_to_schedule(program.schedule())


def test_a_categorical_mutation_takes_another_possible_candidate():
    sch, random = matmul().schedule(), Random(0)
    assert tuning.MutateCategorical().apply(sch.trace, random) is None
    sch.sample_categorical([1, 2, 3, 4], [1, 0, 1, 1], decision=2)
    found = {tuning.MutateCategorical().apply(sch.trace, random).as_json()[1][0][1] for _ in range(40)}
    assert found == {0, 3}


def test_a_location_mutation_reaches_every_legal_place():
    sch, places = softmax().schedule(), set()
    sch.compute_at("S", sch.sample_compute_location("S", decision=-1))
    for seed in range(20):
        tuning.MutateComputeLocation().apply(sch.trace, Random(seed)).apply_to_schedule(
            again := softmax().schedule(seed)
        )
        places.update(again.trace.decisions.values())
    assert places == {-1, 0, 1}


def two_orders(sch):
    i, j, k = sch.get_loops("C")
    (i0, i1), (j0, j1) = (sch.split(x, sch.sample_perfect_tile(x, 2, -1)) for x in (i, j))
    (other := sch.copy()).reorder(i0, j0, k, i1, j1)
    other.split(k, [None, other.sample_categorical([2, 4], [1, 1])])
    return [sch, other]


def test_decisions_cross_to_another_sketch():
    (first, second), random = two_orders(LARGE_PROGRAM.schedule(1)), Random(0)
    stranger = two_orders(LARGE_PROGRAM.schedule(2))[0].trace
    assert sketch_of(first.trace) == sketch_of(stranger) != sketch_of(second.trace)
    own, theirs = (list(trace.decisions.values()) for trace in (first.trace, stranger))
    assert list(crossed(second.trace, [stranger], random).decisions.values()) == theirs
    mixed = {
        str([*crossed(second.trace, [first.trace, stranger], random).decisions.values()]) for _ in range(40)
    }
    assert mixed == {str([rows, columns]) for rows in (own[0], theirs[0]) for columns in (own[1], theirs[1])}


def test_a_sketch_that_starts_badly_is_tried_again():
    space = tuning.ScheduleFn(two_orders)
    strategy = started(tuning.EvolutionarySearch(4, 24, population_size=16), space, large_context(space))
    visits = []
    for batch in iter(strategy.generate_measure_candidates, None):
        is_second = [len(each.sch.trace.decisions) == 3 for each in batch]
        strategy.notify_runner_results([tuning.RunnerResult((1.0,), (0.1 if x else 1,)) for x in is_second])
        visits.append(sum(is_second))
    assert 0 < sum(visits[2:]) < 8


@pytest.mark.parametrize("cpu", ["haswell", "sapphirerapids", "neoverse-n1"])
def test_with_no_trial_the_model_prefers_a_tile_that_fills_the_registers(cpu):
    context = large_context(target=f"cpu:{cpu}")
    width, registers = context.target.vector_bytes // 4, context.target.vector_registers

    def tiled(rows, columns):
        i, j, k = (sch := context.new_schedule()).get_loops("C")
        (i0, i1), (j0, j1) = sch.split(i, [None, rows]), sch.split(j, [None, columns])
        sch.reorder(i0, j0, k, i1, j1)
        sch.unroll(i1)
        sch.vectorize(j1)
        return tuning.MeasureCandidate(sch, context.task.args_info)

    tiles = (4, 2 * width), (registers // 2, 2 * width), (1, 2 * width), (1, 2)
    fitting, spilling, waiting, narrow = tuning.XGBModel().predict(context, [tiled(*each) for each in tiles])
    assert fitting > spilling > waiting > narrow
