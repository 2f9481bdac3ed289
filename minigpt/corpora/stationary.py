"""Computes the stationary distribution of a Markov chain, in time and memory that grow with its edges."""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from minigpt.limits import InputError

DENSE = 100  # this few states can all be removed one by one, however many edges that adds


def stationary(size: int, edges: list[tuple[int, int, float]]) -> NDArray[np.float64]:
    """Returns the long-run share of each state, given edges (from, to, probability) that connect them all.

    States are removed one at a time and their traffic rerouted (Grassmann, Taksar and Heyman, 1985). That is exact,
    and handles the long chains that mix slowly. What is left is tangled, so it mixes fast.
    """
    out: dict[int, dict[int, float]] = {state: {} for state in range(size)}
    into: dict[int, set[int]] = {state: set() for state in range(size)}

    def connect(a: int, b: int, p: float) -> None:
        if a != b:  # a loop is whatever the other edges leave
            out[a][b] = out[a].get(b, 0.0) + p
            into[b].add(a)

    for edge in edges:
        connect(*edge)

    removed = []
    waiting = deque(range(size))
    while len(out) > 1 and (waiting or len(out) <= DENSE):
        state = waiting.popleft() if waiting else next(iter(out))
        if state not in out or (len(out) > DENSE and len(into[state]) * len(out[state]) > 4):
            continue
        exits = out.pop(state)
        sources = into.pop(state)
        leaving = max(sum(exits.values()), 1e-300)
        entries = {source: out[source].pop(state) / leaving for source in sources}
        for target, p in exits.items():
            into[target].remove(state)
            for source, weight in entries.items():
                connect(source, target, weight * p)
        removed.append((state, entries))
        waiting.extend([*sources, *exits])

    # In logarithms, because the far end of a long chain can be rarer than any float.
    log_share = np.zeros(size)
    with np.errstate(divide="ignore"):
        if len(out) > 1:
            log_share[list(out)] = np.log(_power_iteration(out))
        for state, entries in reversed(removed):
            log_share[state] = np.logaddexp.reduce(log_share[list(entries)] + np.log(list(entries.values())))
    share = np.exp(log_share - log_share.max())
    return share / share.sum()


def _power_iteration(out: dict[int, dict[int, float]]) -> NDArray[np.float64]:
    """Returns the states' unnormalised shares, by power iteration. Half steps let a periodic chain converge too."""
    index = {state: i for i, state in enumerate(out)}
    source = np.array([index[a] for a, exits in out.items() for _ in exits])
    target = np.array([index[b] for exits in out.values() for b in exits])
    p = np.array([p for exits in out.values() for p in exits.values()])
    leaving = np.bincount(source, p)
    p /= leaving[source]
    jumps = np.full(len(out), 1 / len(out))
    for _ in range(min(500_000, 2_000_000_000 // len(p))):
        after = np.bincount(target, jumps[source] * p, len(out))
        if np.abs(after - jumps).sum() < 1e-13:
            return jumps / leaving
        jumps = (jumps + after) / 2
    raise InputError("the states mix too slowly to find their long-run shares. Use fewer, or likelier links.")
