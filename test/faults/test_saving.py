"""Each kind of save leaves the old file as it was if the process is killed, or the disk fills up."""

import os
import resource
import signal
import sys

import pytest

import tilewright as tw
from support.programs import module_of
from support.training import trainer
from tilewright import graph
from tilewright.cli import opt
from tilewright.tuning import Database, Key, Record

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

NAMES = ["model.tw", "model.so", "run.safetensors", "model.mlir", "records.jsonl"]
each_name = pytest.mark.parametrize("name", NAMES)
ROOM = 100  # Less than any of the files takes.


def records(path, times):
    database = Database(path)
    for time in times:
        database.add(Record(Key("k", "t", 1), None, ({},), (0.5,), (1.0,), None, False, time), "text")
    return database


@pytest.fixture(scope="module")
def savers(tmp_path_factory):
    folder, module = tmp_path_factory.mktemp("sources"), module_of(lambda _, x: -x, x=graph.Tensor((4,)))
    executable = tw.compile(module)
    (folder / "source.mlir").write_text(str(module))

    def save_text(path):
        if opt.main([str(folder / "source.mlir"), "-o", str(path)]):
            raise tw.Error(path)

    saves = [
        executable.save,
        executable.save,
        trainer().save,
        save_text,
        records(folder / "a", [1]).export_jsonl,
    ]
    return dict(zip(NAMES, saves, strict=True))


def with_little_room(work, room, on_full):
    """Return the status of a fork in which the system stops a write part way, and then sends a signal."""
    if (child := os.fork()) == 0:
        status = 2
        try:
            sys.dont_write_bytecode = True
            signal.signal(signal.SIGXFSZ, on_full)
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
            work()
            status = 0
        except tw.Error:
            status = 1
        finally:
            os._exit(status)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def kill(*_):
    signal.raise_signal(signal.SIGKILL)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.fixture
def old(name, tmp_path):
    for each in name, "model.h":
        (tmp_path / each).write_text(f"the old {each}")
    return contents(tmp_path)


@each_name
def test_a_killed_save_keeps_the_old_file_and_the_next_one_works(name, savers, old, tmp_path):
    assert with_little_room(lambda: savers[name](tmp_path / name), ROOM, kill) == -signal.SIGKILL
    left = contents(tmp_path)
    assert {each: left.pop(each) for each in old} == old
    assert all(each.startswith(".tilewright-") for each in left)
    assert ROOM in map(len, left.values())
    savers[name](tmp_path / name)
    assert (tmp_path / name).stat().st_size > ROOM


@each_name
def test_a_full_disk_is_an_error_that_leaves_no_trace(name, savers, old, tmp_path):
    assert with_little_room(lambda: savers[name](tmp_path / name), ROOM, signal.SIG_IGN) == 1
    assert contents(tmp_path) == old


@pytest.mark.parametrize("name", ["model.so"])
def test_a_library_that_is_cut_short_keeps_its_old_header_too(name, savers, old, tmp_path, tmp_path_factory):
    savers[name](whole := tmp_path_factory.mktemp("whole") / name)
    room = whole.with_suffix(".h").stat().st_size
    assert with_little_room(lambda: savers[name](tmp_path / name), room, kill) == -signal.SIGKILL
    assert old.items() < contents(tmp_path).items()


@pytest.mark.parametrize("name", ["model.so"])
def test_a_kill_between_the_renames_leaves_no_header_of_another_library(name, savers, old, tmp_path):
    def save_until_renamed():
        rename = os.replace
        os.replace = lambda *paths: kill(rename(*paths))
        savers[name](tmp_path / name)

    assert with_little_room(save_until_renamed, 2**30, kill) == -signal.SIGKILL
    assert (tmp_path / name).read_bytes() != old[name]
    assert not (tmp_path / "model.h").exists()
    savers[name](tmp_path / name)
    assert with_little_room(save_until_renamed, 2**30, kill) == -signal.SIGKILL
    assert "tw_model_run" in (tmp_path / "model.h").read_text()


def test_a_database_that_is_cut_short_keeps_its_records(tmp_path):
    database, other = records(tmp_path / "a", [1]), records(tmp_path / "b", range(2, 60))
    before, size = database.records(), database.path.stat().st_size

    # The signal's own action ends the process at once, inside SQLite, where no handler of Python's could.
    def merge():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        database.merge(other)

    for on_full, status in (signal.SIG_DFL, -signal.SIGXFSZ), (signal.SIG_IGN, 1):
        assert with_little_room(merge, size + 4096, on_full) == status
        assert database.path.stat().st_size > size or status == 1
        assert database.records() == before
    assert database.merge(other) == 58
