"""The tuning database: a SQLite file to which records are only ever added."""

import hashlib
import json
import os
import sqlite3
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any, TypeAlias

from tilewright.database.records import Key, Record, RecordStore, from_json, ruling, to_json
from tilewright.errors import Error
from tilewright.runtime.files import as_path, replacing

FORMAT_VERSION = 1
PathLike: TypeAlias = str | os.PathLike[str]

_APPLICATION = int.from_bytes(b"TWdb")
_WAIT_SECONDS = 60
_SCHEMA = (
    # With the text at hand, a later release can work out a kernel's key anew.
    "CREATE TABLE kernels (kernel TEXT PRIMARY KEY, text TEXT NOT NULL)",
    """CREATE TABLE records (
        digest TEXT UNIQUE NOT NULL, kernel TEXT NOT NULL, target TEXT NOT NULL, threads INTEGER NOT NULL,
        time REAL NOT NULL, json TEXT NOT NULL)""",
    "CREATE INDEX by_key ON records (kernel, target, threads, time)",
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


class Database:
    """Any number of threads and processes can use one file at once. It holds nothing open between calls."""

    def __init__(self, path: PathLike, *, create: bool = True):
        if not isinstance(path, str | os.PathLike):
            raise Error(f"a tuning database is a path or a Database, not {type(path).__name__}")
        self.path = as_path("Database", path)
        self._file = self.path.absolute()
        if not create and not self._file.exists():
            raise Error(f"{self.path}: there is no such tuning database; `tilewright tune` makes one")
        with self._transaction(write=False, create=create) as connection:
            if self._has_tables(connection) or not create:
                return
        with self._transaction(write=True):
            pass

    def add(self, record: Record, kernel: str) -> None:
        self._add_all([from_json(to_json(record))], {record.key.kernel: kernel})

    def records(self, key: Key | None = None) -> list[Record]:
        """Oldest first. With no key, all of them."""
        if key is None:
            return self._select("1 ORDER BY time, rowid")
        matching = "kernel = ? AND target = ? AND threads = ? ORDER BY time, rowid"
        return self._select(matching, key.kernel, key.target, key.threads)

    def verdict(self, key: Key) -> Record | None:
        """The record that compiling follows."""
        return ruling(self.records(key))

    def merge(self, other: "Database | PathLike") -> int:
        """Add the other's records, and return how many were new."""
        other = other if isinstance(other, Database) else Database(other, create=False)
        return self._add_all(other.records(), other._kernels())

    def export_jsonl(self, path: PathLike) -> None:
        """A line for each kernel, and then for each record."""
        path, records, kernels = as_path("export_jsonl", path), self.records(), self._kernels()
        entries = [*({"kernel": key, "text": text} for key, text in kernels.items()), *map(to_json, records)]
        if path.resolve() == self._file.resolve():
            raise Error(f"{path}: that is the database itself; export it to another file")
        try:
            with replacing(path) as file:
                file.writelines(json.dumps({"version": FORMAT_VERSION} | e).encode() + b"\n" for e in entries)
        except OSError as error:
            raise Error(f"{path}: can't write it: {error.strerror}") from None

    def import_jsonl(self, path: PathLike) -> int:
        """Add the records of an export, all or none, and return how many were new."""
        try:
            lines = as_path("import_jsonl", path).read_bytes().splitlines()
        except OSError as error:
            raise Error(f"{path}: can't read it: {error.strerror}") from None
        records, kernels = [], {}
        for number, line in enumerate(lines, 1):
            try:
                match _parse(line) if line.strip() else None:
                    case {"version": 1, "kernel": str(key), "text": str(text)}:
                        kernels[key] = text
                    case {"version": 1} as entry:
                        records.append(from_json(entry))
                    case {"version": int(version)}:
                        raise Error(f"it has format version {version}; upgrade Tilewright to read it")
                    case _ if line.strip():
                        raise Error("this is not a tuning record")
            except Error as error:
                raise Error(f"{path}:{number}: {error}") from None
        return self._add_all(records, kernels)

    def _add_all(self, records: Iterable[Record], kernels: Mapping[str, str]) -> int:
        with self._transaction(write=True) as connection:
            connection.executemany("INSERT OR IGNORE INTO kernels VALUES (?, ?)", kernels.items())
            insert = "INSERT OR IGNORE INTO records VALUES (?, ?, ?, ?, ?, ?)"
            return max(connection.executemany(insert, map(_row, records)).rowcount, 0)

    def _kernels(self) -> dict[str, str]:
        rows = self._query("SELECT kernel, text FROM kernels")
        whole = {key: text for key, text in rows if isinstance(key, str) and isinstance(text, str)}
        if len(whole) < len(rows):
            warnings.warn(f"{self.path}: the damaged text of a kernel is passed over", stacklevel=2)
        return whole

    def _select(self, condition: str, *values: object) -> list[Record]:
        records = []
        for digest, text in self._query(f"SELECT digest, json FROM records WHERE {condition}", *values):
            try:
                if not isinstance(text, str) or digest != _digest(text):
                    raise Error("its checksum is wrong")
                records.append(from_json(_parse(text)))
            except Error as error:
                warnings.warn(f"{self.path}: a damaged record is passed over: {error}", stacklevel=2)
        return records

    def _query(self, statement: str, *values: object) -> list[Any]:
        with self._transaction(write=False) as connection:
            return connection.execute(statement, values).fetchall() if self._has_tables(connection) else []

    @contextmanager
    def _transaction(self, write: bool, create: bool = False) -> Iterator[sqlite3.Connection]:
        # Even a reader asks to write, so that it can undo what a killed writer began. It may be refused that.
        address = f"{self._file.as_uri()}?mode={'rwc' if create else 'rw'}"
        try:
            connection = sqlite3.connect(address, timeout=_WAIT_SECONDS, uri=True, isolation_level=None)
            with closing(connection) as file:
                file.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                for statement in _SCHEMA if write and not self._has_tables(file) else ():
                    file.execute(statement)
                yield file
                file.execute("COMMIT")
        except (sqlite3.Error, UnicodeError) as error:
            raise Error(f"{self.path}: can't use it as a tuning database: {error}") from None

    def _has_tables(self, connection: sqlite3.Connection) -> bool:
        """False for an empty file. Anything that is not ours is refused."""
        application, version, tables = (
            connection.execute(query).fetchone()[0]
            for query in (
                "PRAGMA application_id",
                "PRAGMA user_version",
                "SELECT count(*) FROM sqlite_master",
            )
        )
        if (application, version, tables) == (0, 0, 0):
            return False
        if application != _APPLICATION:
            raise Error(f"{self.path}: this SQLite file is not a tuning database; name another")
        if version != FORMAT_VERSION:
            raise Error(f"{self.path}: it has format version {version}; upgrade Tilewright to read it")
        return True


def open_database(database: RecordStore | PathLike, create: bool) -> RecordStore:
    return database if isinstance(database, RecordStore) else Database(database, create=create)


def _row(record: Record) -> tuple[object, ...]:
    text, key = json.dumps(to_json(record), separators=(",", ":")), record.key
    return _digest(text), key.kernel, key.target, key.threads, record.time, text


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _parse(text: str | bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise Error("it is not JSON") from None
