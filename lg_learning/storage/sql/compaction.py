"""Getting deleted rows out of SQLite's files, while other processes go on using them."""

import time

from lg_learning.storage.sql.backends import WAIT_SECONDS
from lg_learning.storage.sql.database import Database

_TRY_MILLISECONDS = 200


def rewrite(db: Database) -> None:
    """`secure_delete` wipes a row, but not the copies that it left behind when its page was last split."""
    with db.read() as session:
        session.driver.execute("VACUUM")


def empty_log(db: Database) -> bool:
    """Truncate the write-ahead log. False if a reader held on to it throughout."""
    deadline = time.monotonic() + WAIT_SECONDS
    with db.read() as session:
        # A checkpoint that waits for a reader holds up the writers, so each try is brief.
        session.driver.execute(f"PRAGMA busy_timeout={_TRY_MILLISECONDS}")
        try:
            while session.driver.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                if time.monotonic() > deadline:
                    return False
                time.sleep(_TRY_MILLISECONDS / 1000)
        finally:
            session.driver.execute(f"PRAGMA busy_timeout={WAIT_SECONDS * 1000}")
    return True
