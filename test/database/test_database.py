"""The tuning database's file, its exports, and its use in a compile."""

import dataclasses
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import tilewright as tw
from support.schedules import matmul
from tilewright.tuning import Database, Key, Record, extract_tasks

KEY = Key("abc", "x86_64/haswell/256", 2)
INPUTS = Path(__file__).with_name("Inputs")


def record(time, trace=None, key=KEY, verdict=False):
    return Record(key, trace, ({"n": 4},), (0.5,), (1.25,), None, verdict, time)


def filled(path, *records):
    database = Database(path)
    for each in records:
        database.add(each, "the kernel")
    return database


def execute(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement)


def test_records_come_back_by_key_and_a_winner_holds(tmp_path):
    other = dataclasses.replace(KEY, threads=1)
    records = [record(1, verdict=True), record(2, [[], []], verdict=True), record(3), record(4, key=other)]
    filled(tmp_path / "é #?%.db", *reversed(records))
    again = Database(tmp_path / "é #?%.db", create=False)
    assert (again.records(), again.records(KEY)) == (records, records[:3])
    assert (again.verdict(KEY), again.verdict(other)) == (records[1], records[3])
    again.add(withdrawal := record(5, verdict=True), "the kernel")
    assert again.verdict(KEY) == withdrawal


def test_merging_adds_each_record_once(tmp_path):
    ours, theirs = filled(tmp_path / "a", record(1), record(2)), filled(tmp_path / "b", record(2), record(3))
    assert (ours.merge(theirs), ours.merge(theirs.path), ours.merge(ours)) == (1, 0, 0)
    assert [each.time for each in ours.records()] == [1, 2, 3]


@pytest.mark.parametrize("save", [bytes, lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n\r\n")])
def test_an_export_imports_whole(tmp_path, save):
    failure = Record(KEY, [[], []], ({"é": 1},), error="it crashed\nbadly", time=2)
    first, second = filled(tmp_path / "a", record(1), failure), Database(tmp_path / "b")
    first.export_jsonl(export := tmp_path / "a.jsonl")
    (tmp_path / "saved.jsonl").write_bytes(save(export.read_bytes()))
    assert (second.import_jsonl(tmp_path / "saved.jsonl"), second.import_jsonl(export)) == (2, 0)
    second.export_jsonl(tmp_path / "b.jsonl")
    assert (second.records(), (tmp_path / "b.jsonl").read_bytes()) == (first.records(), export.read_bytes())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"version": 1, "kern', "it is not JSON"),
        ("[" * 100_000, "it is not JSON"),
        ("null", "not a tuning record"),
        ('{"version": 1, "kernel": "abc"}', "not a tuning record"),
        ('{"version": 2}', "format version 2; upgrade"),
        ('{"version": "1"}', "not a tuning record"),
    ],
    ids=["cut", "deep", "null", "partial", "newer", "text"],
)
def test_a_bad_line_imports_nothing(tmp_path, line, message):
    filled(tmp_path / "a", record(1)).export_jsonl(export := tmp_path / "a.jsonl")
    export.write_text(export.read_text() + line)
    with pytest.raises(tw.Error, match=f"a.jsonl:3: .*{message}"):
        (database := Database(tmp_path / "b")).import_jsonl(export)
    assert database.records() == []


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_text("my notes\n" * 20), "can't use it as a tuning database"),
        (lambda path: execute(path, "CREATE TABLE customers (name)"), "not a tuning database"),
        (lambda path: execute(filled(path).path, "PRAGMA user_version = 2"), "format version 2; upgrade"),
    ],
)
def test_another_file_is_refused_and_left_alone(tmp_path, spoil, message):
    spoil(path := tmp_path / "file")
    before = path.read_bytes()
    with pytest.raises(tw.Error, match=message):
        Database(path)
    assert path.read_bytes() == before


def test_an_export_never_replaces_its_database(tmp_path):
    with pytest.raises(tw.Error, match="the database itself"):
        (database := filled(tmp_path / "a", record(1))).export_jsonl(tmp_path / "." / "a")
    assert database.records() == [record(1)]


def test_a_damaged_record_costs_only_itself(tmp_path):
    database = filled(tmp_path / "a", record(1), record(2))
    execute(database.path, "UPDATE records SET json = replace(json, '1.25', '9.25') WHERE time = 1")
    with pytest.warns(UserWarning, match="a damaged record"):
        assert database.records() == [record(2)]


def test_a_damaged_kernel_is_left_out_of_an_export(tmp_path):
    execute((database := filled(tmp_path / "a", record(1))).path, "UPDATE kernels SET text = x'ff'")
    with pytest.warns(UserWarning, match="the damaged text of a kernel"):
        database.export_jsonl(tmp_path / "a.jsonl")
    (imported := Database(tmp_path / "b")).import_jsonl(tmp_path / "a.jsonl")
    assert imported.records() == [record(1)]


WRITER = """
import sys
from tilewright.database.records import Key, Record
from tilewright.database.sqlite import Database
for number in range(40):
    record = Record(Key(sys.argv[2], "target", 1), None, [{}], [1], [1], time=number + 1)
    (database := Database(sys.argv[1])).add(record, "text")
    assert len(database.records(record.key)) == number + 1
"""


def test_several_processes_make_and_fill_one_file(tmp_path):
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, tmp_path / "a", name]) for name in "abcd"]
    assert [writer.wait() for writer in writers] == [0] * 4
    assert len(Database(tmp_path / "a").records()) == 160


def test_version_1_still_opens(tmp_path):
    database = Database(shutil.copy(INPUTS / "version1.db", tmp_path))
    (imported := Database(tmp_path / "new.db")).import_jsonl(INPUTS / "version1.jsonl")
    assert imported.records() == database.records()
    assert [(each.verdict, each.error) for each in database.records()] == [
        (True, None),
        (False, "it took over 10 s"),
        (True, None),
    ]
    executable = tw.compile(matmul("m").module, "cpu:haswell", 2, database)
    assert (len(executable.tuning.hits), executable.tuning.misses) == (1, ())


@pytest.mark.parametrize("trace", [[[["GetBlock", [], ["gone", "main"], ["b0"]]], []], [1, 2], [[], [], 7]])
def test_a_record_that_no_longer_applies_gives_a_warning_and_the_default(tmp_path, trace):
    program = matmul()
    (task,) = extract_tasks(program.module, threads=1)
    database = filled(tmp_path / "a", record(1, trace, task.key, verdict=True))
    with pytest.warns(UserWarning, match="kernel kernel no longer applies") as warnings:
        executable = tw.compile(program.module, threads=1, database=database)
    assert (len(warnings), str(executable.tuning)) == (1, "0 hits, 1 miss")
    np.testing.assert_allclose(executable(*program.arrays), program.oracle(*program.arrays), atol=1e-5)


def test_other_threads_miss_and_no_database_reports_nothing(tmp_path):
    (task,) = extract_tasks(matmul().module, threads=1)
    database = filled(tmp_path / "a", record(1, None, task.key, verdict=True))
    assert tw.compile(matmul().module, threads=1, database=database).tuning.hits == ("kernel",)
    with pytest.warns(UserWarning, match="has none of .* and 2 threads"):
        assert tw.compile(matmul().module, threads=2, database=database).tuning.misses == ("kernel",)
    assert tw.compile(matmul().module).tuning is None


def test_a_path_is_not_cut_short_at_a_null_character(tmp_path):
    database = Database(tmp_path / "tuning.db")
    for use in Database, database.export_jsonl, database.import_jsonl:
        with pytest.raises(tw.Error, match="a path can't hold a null character"):
            use(f"{tmp_path}/a\0b")
    assert not (tmp_path / "a").exists()
