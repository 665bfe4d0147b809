"""Loads the lines of text files into a SQLite table, each exactly once however often it is killed.

    python examples/sqlite_load.py logs.db 'logs/*.gz'

Each chunk's rows and the position after them are one transaction, so the database never has one
without the other. Run it again to add what has been appended, and new files.
"""

import argparse
import contextlib
import os
import sqlite3
import sys

import unspool

SCHEMA = """
CREATE TABLE IF NOT EXISTS records (id INTEGER PRIMARY KEY, key TEXT NOT NULL, text TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS position (state BLOB);
INSERT INTO position SELECT NULL WHERE NOT EXISTS (SELECT * FROM position);
"""


def as_text(key: str) -> str:
    """SQLite takes only Unicode, and a file's name may be any bytes."""
    return os.fsencode(key).decode(errors="backslashreplace")


def load(database: sqlite3.Connection, files: list[str], follow: bool, chunk_size: int) -> int:
    database.executescript(SCHEMA)
    [(state,)] = database.execute("SELECT state FROM position")
    # With hold_back, a line that is still being written never becomes a row.
    with unspool.Ingest(
        files, state=state, hold_back=True, follow=follow, chunk_size=chunk_size
    ) as job:
        for chunk in job:
            before, state = state, job.state()
            with database:
                moved = database.execute(
                    "UPDATE position SET state = ? WHERE state IS ?", (state, before)
                )
                if not moved.rowcount:
                    sys.exit("another run is loading this database")
                database.executemany(
                    "INSERT INTO records (key, text) VALUES (?, ?)",
                    ((as_text(key), text.decode()) for key, text in chunk),
                )
        if job.totals.held:
            print("a last line with no line end is left for a later run", file=sys.stderr)
        return job.totals.records


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("database")
    parser.add_argument("files", nargs="+", metavar="file", help="a name, directory or glob")
    parser.add_argument("--follow", action="store_true", help="wait for more")
    parser.add_argument("--chunk-size", type=int, default=50_000, help="rows in a transaction")
    arguments = parser.parse_args()
    try:
        with contextlib.closing(sqlite3.connect(arguments.database)) as database:
            rows = load(database, arguments.files, arguments.follow, arguments.chunk_size)
    except (unspool.Error, sqlite3.Error) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
    print(f"{rows} rows in all")


if __name__ == "__main__":
    main()
