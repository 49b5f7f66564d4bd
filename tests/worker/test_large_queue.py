"""A worker's step must not read more as the history or the backlog grows. Work is counted, not timed."""

from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from sqlalchemy import text

from lg_learning.storage.tables import traces

ROWS = 4000
ROWS_READ = """
    SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relid = 'lg_traces'::regclass
"""


def copy_the_trace(db, kind, **changes):
    values = {column.name: column.name for column in traces.c if column.name != "seq"}
    values |= {"id": f"'{kind}' || n", "body": f"replace(body, id, '{kind}' || n)", **changes}
    numbers = f"WITH RECURSIVE up(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < {ROWS})"
    first = f"SELECT {', '.join(values.values())} FROM up, lg_traces WHERE seq = 1"
    with db.write() as tx:
        tx.run(text(f"{numbers} INSERT INTO lg_traces ({', '.join(values)}) {first}"))


@contextmanager
def counting(db):
    """Counts rows read, in SQLite as one for every few instructions. One thread has one connection."""
    work = []

    def rows_read():
        with db.read() as session:
            session.run(text("SELECT pg_stat_force_next_flush()"))
            return session.run(text(ROWS_READ)).scalar()

    if db.folder:
        with db.read() as session:
            session.driver.set_progress_handler(lambda: work.append(1), 3)
        yield work
    else:
        before = rows_read()
        yield work
        work.append(rows_read() - before)


@pytest.mark.parametrize("analysed", [False, True])
def test_a_step_reads_few_rows_of_a_long_history_and_a_long_backlog(make_machine, analysed):
    machine = make_machine(record_only=True)
    machine.remember([{"role": "user", "content": "Hello"}], user_id="ann", thread_id="t")
    db, queue = machine._db, machine._worker.queue
    copy_the_trace(db, "learned", rules_due="NULL", model_due="NULL")
    copy_the_trace(db, "waiting", rules_due="rules_due - 10 + n / 1e4", model_due="model_due + n")
    copy_the_trace(db, "others", rules_due="NULL", model_due="model_due + n", owner="'user:' || n")
    with db.write() as tx:
        tx.run(text("UPDATE lg_traces SET rules_due = NULL, model_due = NULL WHERE seq = 1"))
        tx.run(text("UPDATE lg_traces SET rules_due = 1, model_due = 1 WHERE id IN ('waiting1', 'waiting2')"))
        if analysed:
            tx.run(text("ANALYZE lg_traces"))

    with queue.claim_for_rules(alone=True):
        pass  # Only the first step checks the whole backlog against the clock. Its lease is left abandoned.
    learned, applied = [], []
    review = SimpleNamespace(prepare=lambda session: None, locks=list)
    nothing_found = SimpleNamespace(unfinished=None, reflected=[], review=review)
    with counting(db) as work:
        assert queue.has_work(queue.last_position(), model_by=2.0)
        with queue.claim_for_rules(alone=False) as claim:
            queue.commit_rules(claim, lambda tx, held: learned.extend(held), ())
        with queue.claim_for_model(lambda jobs: 2) as claim:
            queue.commit_answer(claim, nothing_found, lambda tx: applied.extend(claim.jobs))

    assert (len(learned), len(applied)) == (10, 2)
    assert 0 < sum(work) < ROWS / 2
