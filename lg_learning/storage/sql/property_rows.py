"""Named JSON values that belong to the whole database."""

from typing import Any

import orjson
from sqlalchemy import bindparam, select

from lg_learning.storage.sql.database import Database
from lg_learning.storage.sql.schema import properties
from lg_learning.storage.sql.session import Prepared, Session

_VALUE = Prepared(lambda _: select(properties.c.value).where(properties.c.name == bindparam("name")))


def get(source: Database | Session, name: str) -> Any:
    rows = (source.fetch if isinstance(source, Database) else source.fast)(_VALUE, {"name": name})
    return orjson.loads(rows[0][0]) if rows else None


def put(tx: Session, name: str, value: Any) -> None:
    text = orjson.dumps(value).decode()
    insert = tx.upsert(properties).values(name=name, value=text)
    tx.run(insert.on_conflict_do_update(index_elements=[properties.c.name], set_={"value": text}))
