import errno
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tilewright.backend import cache
from tilewright.cli.main import main

KEY = cache.cache_key("kernel")


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CACHE", str(tmp_path / "cache"))


@pytest.mark.parametrize("data", [b"", b"code"])
def test_round_trip(data):
    assert cache.load(KEY) is None
    cache.store(KEY, data)
    assert cache.load(KEY) == data


def test_keys_tell_their_parts_apart():
    parts = [(), ("",), ("abc",), ("ab", "c"), ("a", "bc"), ("c", "ab"), ("\udc80",)]
    assert len({cache.cache_key(*each) for each in parts}) == len(parts)


def test_keys_are_the_same_in_another_process():
    script = "from tilewright.backend.cache import cache_key; print(cache_key('kernel'))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == KEY


def test_an_edit_behind_a_symbolic_link_is_a_new_compiler(tmp_path):
    package, passes = tmp_path / "package", tmp_path / "passes"
    package.mkdir()
    passes.mkdir()
    (package / "passes").symlink_to("../passes")
    (passes / "fuse.py").write_text("x = 1")
    before = cache.source_digest(package)
    (passes / "fuse.pyc").write_text("not source")
    assert cache.source_digest(package) == before
    (passes / "fuse.py").write_text("x = 2")
    assert cache.source_digest(package) != before


DAMAGE = {
    "empty": lambda entry: b"",
    "cut short": lambda entry: entry[:-1],
    "longer": lambda entry: entry + b"\0",
    "changed": lambda entry: entry[:-1] + b"?",
    "other format": lambda entry: entry.replace(b"cache 1", b"cache 0"),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_entry_is_a_miss(damage):
    cache.store(KEY, b"code")
    entry = cache.folder() / KEY
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.load(KEY) is None
    cache.store(KEY, b"code")
    assert cache.load(KEY) == b"code"


def test_an_entry_under_the_wrong_name_is_a_miss():
    cache.store(KEY, b"code")
    (cache.folder() / KEY).rename(cache.folder() / cache.cache_key("other"))
    assert cache.load(cache.cache_key("other")) is None


def test_the_cache_is_private(monkeypatch):
    cache.store(KEY, b"code")
    assert cache.folder().stat().st_mode & 0o077 == 0
    assert (cache.folder() / KEY).stat().st_mode & 0o077 == 0
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    assert cache.load(KEY) is None


def test_the_default_folder_is_under_home(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CACHE", "")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    assert cache.folder().is_relative_to(tmp_path)


def test_readers_never_see_half_an_entry():
    values = [bytes([n]) * 100_000 for n in range(4)]

    def churn(value):
        for _ in range(20):
            cache.store(KEY, value)
            assert cache.load(KEY) in values

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(churn, values))
    assert os.listdir(cache.folder()) == [KEY]


def test_an_unusable_folder_warns_once(tmp_path, caplog):
    (tmp_path / "cache").write_text("a file")  # Unlike permissions, this stops root too.
    cache.store(KEY, b"code")
    cache.store(KEY, b"code")
    assert cache.load(KEY) is None
    assert len(caplog.messages) == 1
    assert "TILEWRIGHT_CACHE" in caplog.text


def test_a_full_disk_leaves_nothing_behind(monkeypatch, caplog):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "replace", full)
    cache.store(KEY, b"code")
    assert os.listdir(cache.folder()) == []
    assert "No space left" in caplog.text


def keys(count):
    return [cache.cache_key(str(number)) for number in range(count)]


def test_the_least_recently_used_go_first(monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CACHE_MB", "1")
    first, second, third, fourth = keys(4)
    for age, key in enumerate([first, second, third]):
        cache.store(key, bytes(250_000))
        os.utime(cache.folder() / key, (age, age))
    assert cache.load(first)
    cache.store(fourth, bytes(250_000))
    assert set(os.listdir(cache.folder())) == {first, third, fourth}
    cache.store(second, bytes(2_000_000))  # It can't fit, and so must not push the others out.
    assert set(os.listdir(cache.folder())) == {first, third, fourth}


def test_small_entries_keep_to_the_cap_with_few_sweeps(monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CACHE_MB", "1")
    sweeps, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda folder: sweeps.append(folder) or scandir(folder))
    for key in keys(400):
        cache.store(key, bytes(5000))
    assert len(sweeps) < 200  # 100 on average.
    assert 790_000 < sum(file.stat().st_size for file in cache.folder().iterdir()) < 1_300_000


CHURN = """
import sys
from tilewright.backend import cache
for number in range(300):
    key, data = cache.cache_key(str(number % 40)), bytes([number % 40]) * 50_000
    assert cache.load(key) in (None, data)
    cache.store(key, data)
    if number % 50 == int(sys.argv[1]):
        cache.shrink_to(0)
"""


def test_processes_store_evict_and_clear_at_once(monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CACHE_MB", "1")
    processes = [subprocess.Popen([sys.executable, "-c", CHURN, n], stderr=subprocess.PIPE) for n in "012"]
    assert [(each.communicate()[1], each.returncode) for each in processes] == [(b"", 0)] * 3
    assert 0 < sum(file.stat().st_size for file in cache.folder().iterdir()) <= 1_000_000


def test_a_cap_of_zero_stores_nothing_and_a_bad_one_is_ignored(monkeypatch, caplog):
    monkeypatch.setenv("TILEWRIGHT_CACHE_MB", "0")
    cache.store(KEY, b"code")
    assert not cache.folder().exists()
    monkeypatch.setenv("TILEWRIGHT_CACHE_MB", "2G")
    cache.store(KEY, b"code")
    assert (cache.load(KEY), cache.cap_bytes()) == (b"code", 500_000_000)
    assert len(caplog.messages) == 1
    assert "whole number of megabytes, not '2G'" in caplog.text


def test_the_command_shows_the_cache_and_clears_only_its_own_files(capsys, monkeypatch):
    def shown(*flags):
        assert main(["cache", *flags]) == 0
        return capsys.readouterr().out

    assert "0 kernels" in shown("--clear")
    cache.store(KEY, bytes(300_000))
    folder, entry = cache.folder(), (cache.folder() / KEY).read_bytes()
    assert shown().splitlines()[:2] == [f"folder   {folder}", "holds    1 kernel, 0.3 MB"]

    torn, old, foreign, link, inner = keys(5)
    ours = {torn: b"", old: entry.replace(b"cache 1", b"cache 0"), f"{KEY}.x_1.tmp": entry[:99]}
    for name, data in (ours | {foreign: b"named by its digest", "copy": entry}).items():
        (folder / name).write_bytes(data)
    (folder / link).symlink_to("copy")
    (folder / inner).mkdir()
    with monkeypatch.context() as patch:
        patch.setattr(os, "geteuid", lambda: os.getuid() + 1)
        shown("--clear")
    assert "4 kernels" in shown()
    assert "0 kernels" in shown("--clear")
    assert set(os.listdir(folder)) == {foreign, "copy", link, inner}
