"""Which run a piece of code is part of. Adapters on one run share it, unless they act for different users."""

from weakref import WeakValueDictionary

from lg_learning.attach.identity import Config, Stated, safely_stated
from lg_learning.attach.run import Run
from lg_learning.attach.spans import Span, ambient_config, current_span
from lg_learning.parts import Parts

middleware_keys: WeakValueDictionary[str, Parts] = WeakValueDictionary()
"""Each middleware adds a state key that is never written, by which its agent's graph is known."""


def nearest_run(parts: Parts, span: Span | None) -> Run | None:
    while span:
        for run in span.runs:
            if run.parts is parts:
                return run
        span = span.parent
    return None


def claim(parts: Parts, span: Span, given: Stated, seen: Stated) -> Run:
    """The run that records `span`: the one that it is already inside, or else a new one."""
    run = nearest_run(parts, span)
    if run and run.take_in(span, given.over(seen)):
        run.provisional = False
        return run
    return Run(parts, span, given, seen.over(Stated(read_only=bool(run and run.read_only))))


def claim_graph(parts: Parts, config: Config | None = None) -> Run | None:
    """For code in a node: the run of the graph that the node is in."""
    span = current_span(config)
    run, graph = nearest_run(parts, span), span and span.graph
    if graph and run is None:
        return Run(parts, graph, Stated())
    if graph and run and graph not in run.span.upward():
        return claim(parts, graph, Stated(), safely_stated(parts, graph.config))
    if run:
        run.provisional = False
    return run


def claim_at_start(graph: Span) -> None:
    """Claim a graph for the adapters that are built into it, since its run may end before it reaches them."""
    if (call := graph.call) is None:
        return
    for parts in filter(None, map(middleware_keys.get, call.graph.channels)):
        graph.awaits_request = True
        is_new = nearest_run(parts, graph) is None
        run = claim(parts, graph, Stated(), safely_stated(parts, call.config, context=call.context))
        run.provisional = is_new and graph.transcript.resumes
    # An app may route around our nodes to keep a run out, so they only carry on a trace that has begun.
    for node in call.graph.nodes.values() if graph.may_resume else ():
        owner = getattr(node.bound, "parts", None)
        if isinstance(owner, Parts) and nearest_run(owner, graph) is None:
            seen = safely_stated(owner, call.config, context=call.context)
            Run(owner, graph, Stated(), seen).provisional = True


def attached_run(parts: Parts, config: Config | None = None) -> Run | None:
    """The run that this code is part of. Code that acts for another user is no part of it."""
    span = current_span(config)
    run = nearest_run(parts, span)
    if run is None or span is None:
        return None
    if config is None and run.span in (span, span.parent if span.kind == "node" else None):
        return run
    if (graph := span.graph) and graph not in run.span.upward():
        run = claim(parts, graph, Stated(), safely_stated(parts, graph.config))
    asked = safely_stated(parts, config, ambient_config())
    inherited = asked.user_id == safely_stated(parts, run.span.config).user_id
    return run if (inherited and not asked.read_only) or run.take_in(None, asked) else None


def current_run(parts: Parts, config: Config | None = None) -> Run | None:
    """As `attached_run`, with its trace's final id. It may read storage."""
    if run := attached_run(parts, config):
        run.paused()
    return run
