import errno
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tilewright.backend import cache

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
