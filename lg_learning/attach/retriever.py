"""`machine.as_retriever`: lessons as a LangChain retriever."""

from dataclasses import replace
from functools import partial
from typing import Any

from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableConfig, ensure_config
from pydantic import PrivateAttr

from lg_learning.attach.identity import identity_from
from lg_learning.identity import Id, normal_id
from lg_learning.manage import memory
from lg_learning.parts import Parts
from lg_learning.records import LESSONS


class LessonRetriever(BaseRetriever):
    k: int = 4
    _parts: Parts = PrivateAttr()
    _user_id: str | None = PrivateAttr()

    @classmethod
    def of(cls, parts: Parts, k: int, user_id: Id | None) -> "LessonRetriever":
        parts.engine.store(LESSONS)  # Raises if lessons are off.
        retriever = cls(k=k)
        retriever._parts, retriever._user_id = parts, normal_id(user_id, "user_id")
        return retriever

    # LangChain does not hand a retriever the config, which is where the user is named.
    def invoke(self, input: str, config: RunnableConfig | None = None, **kwargs: Any) -> list[Document]:
        return super().invoke(input, config, asked_with=ensure_config(config), **kwargs)

    async def ainvoke(
        self, input: str, config: RunnableConfig | None = None, **kwargs: Any
    ) -> list[Document]:
        return await super().ainvoke(input, config, asked_with=ensure_config(config), **kwargs)

    def _get_relevant_documents(self, query: str, *, run_manager: object, **options: Any) -> list[Document]:
        who = identity_from(self._parts.settings, options["asked_with"])
        who = replace(who, user_id=self._user_id or who.user_id)
        return [
            Document(
                hit.text, id=str(hit.id), metadata={"id": hit.id, "score": hit.score, "reason": hit.reason}
            )
            for hit in memory.search(self._parts, query, who, options.get("k", self.k), [LESSONS])
        ]

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: object, **options: Any
    ) -> list[Document]:
        return await self._parts.threads.run(
            partial(self._get_relevant_documents, query, run_manager=None, **options)
        )
