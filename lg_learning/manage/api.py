"""The machine's calls for operators: mining, moving, erasing and looking around."""

from collections.abc import Callable
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar

from lg_learning.manage import mining
from lg_learning.manage.async_twin import async_twin
from lg_learning.manage.erasure import forgetting, pruning
from lg_learning.manage.overview import census, doctor
from lg_learning.manage.records import all_stores
from lg_learning.manage.transfer import checkpoints, exporting, importing
from lg_learning.parts import Parts

P = ParamSpec("P")
T = TypeVar("T")


def _method(function: Callable[Concatenate[Parts, P], T]) -> Callable[Concatenate["Managing", P], T]:
    @wraps(function)
    def method(self: "Managing", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return function(self._parts, *args, **kwargs)

    return method


class Managing:
    _parts: Parts

    learn = _method(mining.learn)
    import_file = _method(importing.import_file)
    import_threads = _method(checkpoints.import_threads)
    export = _method(exporting.export)
    forget = _method(forgetting.forget)
    prune = _method(pruning.prune)
    diagnose = _method(doctor.diagnose)
    lookup = _method(all_stores.lookup)
    users = _method(census.users)
    agents = _method(census.agents)
    projects = _method(census.projects)
    has_store = _method(census.has_store)

    aexport = async_twin(export)
    aforget = async_twin(forget)
