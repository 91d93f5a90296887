"""The jobs here are Python expressions, and the function is `eval`."""

import os
import pickle
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from support.processes import is_running, output_of, start_python, wait_until
from tilewright.backend import workers
from tilewright.backend.workers import JobFailed, run_jobs
from tilewright.errors import Error
from tilewright.targets import parse_target

PID = "__import__('os').getpid()"
PRELUDE = f"import os, sys\nfrom tilewright.backend.workers import run_jobs\nPID = {PID!r}\n"


@pytest.fixture(autouse=True)
def two_fresh_workers(monkeypatch):
    monkeypatch.setattr(workers, "available_cpus", lambda: 2)
    workers._stop_idle_workers()
    yield
    workers._stop_idle_workers()


def start(script, **options):
    return start_python(PRELUDE + textwrap.dedent(script), **options)


def endless_job(folder):
    """Return a job that never ends, and a function that waits for it to start and gives its process."""
    link = folder / "pid"
    job = f"__import__('os').symlink(str({PID}), {str(link)!r}) or __import__('time').sleep(600)"
    return job, lambda: wait_until(link.is_symlink) or psutil.Process(int(os.readlink(link)))


def test_results_come_in_order_and_are_reported():
    done = []
    assert run_jobs(abs, range(0, -20, -1), lambda *pair: done.append(pair)) == list(range(20))
    assert sorted(done) == [(n, n) for n in range(20)]
    assert run_jobs(abs, []) == []


def test_a_function_of_the_package():
    assert run_jobs(parse_target, ["cpu:haswell"]) == [parse_target("cpu:haswell")]


def test_large_jobs_and_results():
    assert run_jobs(bytes.upper, [b"a" * 3_000_000] * 3) == [b"A" * 3_000_000] * 3


def test_workers_are_other_processes_and_are_kept():
    assert run_jobs(eval, [PID]) != [os.getpid()]
    first = set(run_jobs(eval, [PID] * 6))
    assert len(first) == 2
    assert set(run_jobs(eval, [PID] * 6)) == first


def test_prints_do_no_harm(capfd):
    noise = [f"__import__('os').write({descriptor}, b'x' * 200_000)" for descriptor in (1, 2)]
    assert run_jobs(eval, [*noise, "print('hello')"]) == [200_000, 200_000, None]
    assert capfd.readouterr() == ("", "")


def test_an_error_is_raised_as_it_is():
    with pytest.raises(Error, match="unknown target 'gpu'") as caught:
        run_jobs(parse_target, ["cpu", "gpu"])
    assert type(caught.value) is Error


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("lambda: 0", "pickle"),
        ("__import__('sys').exit(0)", "exit status 0"),
        (
            "__import__('os').write(2, b'line\\n' * 999 + b'oops') and __import__('os').abort()",
            "(?s)Abort.*oops",
        ),
    ],
)
def test_a_failure_names_its_job(job, message):
    with pytest.raises(JobFailed, match=message) as caught:
        run_jobs(eval, ["0", "1", job, "3"])
    assert caught.value.index == pickle.loads(pickle.dumps(caught.value)).index == 2
    assert len(str(caught.value).splitlines()) <= 6
    assert run_jobs(abs, [-1, -2]) == [1, 2]


def test_a_failure_stops_the_other_jobs(tmp_path):
    job, worker_of_job = endless_job(tmp_path)
    running = []

    def on_done(*_):
        running.append(worker_of_job())
        raise LookupError

    with pytest.raises(LookupError):
        run_jobs(eval, [job, "1"], on_done)
    assert not is_running(running[0])


def test_a_worker_killed_while_idle_is_replaced():
    [pid] = run_jobs(eval, [PID])
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: workers._idle[0].process.poll() is not None)
    assert run_jobs(eval, [PID]) != [pid]


def test_a_job_that_crosses_an_idle_exit_runs_elsewhere(monkeypatch):
    monkeypatch.setattr(workers, "IDLE_SECONDS", 0.05)
    [pid] = run_jobs(eval, [PID])
    process = workers._idle[0].process
    assert process.wait(60) == 0
    monkeypatch.setattr(process, "poll", lambda: None)  # As if it had left just after the check.
    assert run_jobs(eval, [PID]) != [pid]


def test_concurrent_callers():
    batches = [range(start, start + 30) for start in (0, 100, 200)]
    with ThreadPoolExecutor(3) as callers:
        assert list(callers.map(lambda jobs: run_jobs(abs, jobs), batches)) == [list(b) for b in batches]


def test_a_missing_interpreter(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "absent"))
    with pytest.raises(Error, match="can't start"):
        run_jobs(abs, [1])


def test_a_script_with_no_main_guard(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(PRELUDE + "print('once', run_jobs(abs, [-1, -2]))")
    assert subprocess.check_output([sys.executable, script], text=True, timeout=120) == "once [1, 2]\n"


def test_the_path_is_the_parents_but_the_working_directory_shadows_nothing(tmp_path):
    (tmp_path / "library").mkdir()
    (tmp_path / "library/extra.py").write_text("VALUE = 7")
    for name in ("numpy", "pickle", "tilewright"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('shadowed')")
    script = f"""
        os.chdir({str(tmp_path)!r})
        sys.path.insert(0, "library")
        print(run_jobs(eval, ["__import__('extra').VALUE", "__import__('numpy').ndim(0)"]))
    """
    assert output_of(start(script)) == "[7, 0]\n"


def test_a_deleted_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tmp_path.rmdir()
    assert run_jobs(abs, [-1]) == [1]


def test_a_forked_child_gets_its_own_workers():
    script = """
        before = run_jobs(eval, [PID])
        if (child := os.fork()) == 0:
            sys.exit(run_jobs(eval, [PID]) == before)
        assert os.waitpid(child, 0)[1] == 0
        assert run_jobs(eval, [PID]) == before
    """
    output_of(start(script))


def test_ctrl_c_is_quiet_and_stops_the_job(tmp_path):
    job, worker_of_job = endless_job(tmp_path)
    script = f"""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            run_jobs(eval, [{job!r}, "1"])
        except KeyboardInterrupt:
            print(run_jobs(abs, [-1]))
    """
    parent = start(script, start_new_session=True)
    worker = worker_of_job()
    os.killpg(parent.pid, signal.SIGINT)  # As a terminal does.
    assert output_of(parent) == "[1]\n"
    assert not is_running(worker)


def test_a_busy_worker_ends_with_its_parent(tmp_path):
    job, worker_of_job = endless_job(tmp_path)
    with start(f"run_jobs(eval, [{job!r}])") as parent:
        worker = worker_of_job()
        parent.kill()
    wait_until(lambda: not is_running(worker))


def test_workers_that_were_started_ahead_take_the_jobs(monkeypatch):
    monkeypatch.setattr(workers, "available_cpus", lambda: 3)
    for _ in range(2):
        workers.start_ahead(eval)
    ahead = {worker.process.pid for worker in workers._idle}
    assert len(ahead) == 2
    assert set(run_jobs(eval, [PID] * 2)) == ahead
