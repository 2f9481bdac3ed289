"""A hidden Markov chain that emits one token on each edge. It draws text, and computes the truth.

Shape letters: N windows, T tokens, V vocabulary, E edges.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from minigpt.stationary import stationary

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
GOLDEN = (5**0.5 - 1) / 2  # its multiples spread over [0, 1) more evenly than any other number's
TINY = 1e-300  # a possible path never rounds to an impossible one


class Chain:
    """Edges are sorted by the node that they leave: node i owns edges first[i] to first[i + 1]."""

    def __init__(self, vocabulary: int, rules: Sequence[tuple[int, Sequence[int], int, float]]) -> None:
        """Compiles rules (state, tokens, next state, probability). Those of a state share their prefixes."""
        states = 1 + max(state for state, *_ in rules)
        nodes: dict[tuple[int, int], int] = {}
        roots = list(range(states))  # the state that each node's emission began in
        flows: dict[tuple[int, int, int], float] = defaultdict(float)
        for state, tokens, to, p in rules:
            node = state
            for token in tokens[:-1]:
                child = nodes.setdefault((node, token), len(roots))
                if child == len(roots):
                    roots.append(state)
                flows[node, token, child] += p
                node = child
            flows[node, tokens[-1], to] += p

        edges = sorted(flows)
        source, self.token, self.target = np.array(edges).T.copy()  # each (E,)
        flow = np.array([flows[edge] for edge in edges])
        through = np.bincount(source, flow)
        share = stationary(states, [(state, to, p) for state, _, to, p in rules])[roots] * through
        self.vocabulary, self.source = vocabulary, source
        self.p = flow / through[source]
        self.start = np.maximum(share / share.sum(), TINY)
        self.first = np.searchsorted(source, np.arange(len(roots) + 1))
        self._place = np.lexsort((self.token, self.target)).argsort()  # by where an edge leads, then its token
        # Node i's edges divide the interval from i to i + 1, so one search serves every window.
        ends = self.p.cumsum()
        self._ends = source + np.minimum(ends - (ends - self.p)[self.first[source]], 1)
        self._ends[self.first[1:] - 1] = np.arange(1, len(roots) + 1)
        self._ends = np.maximum.accumulate(self._ends)

    def windows(self, count: int, length: int, random: np.random.Generator) -> Ints:
        """Token ids (N, T). Each window is an exact sample, and together they are stratified.

        Windows with a like past sit side by side and get evenly spread random numbers (Array-RQMC), so
        100 that have reached `AB` go on with very nearly 60 `C`s. That takes most of the noise out of a batch.
        """
        spread = np.arange(count) * GOLDEN
        node = self._first_node((np.arange(count) + random.random()) / count)
        row = np.arange(count)
        ids = np.empty((count, length), dtype=np.int64)
        for t, shift in enumerate(random.random(length)):
            edge = np.searchsorted(self._ends, node + (spread + shift) % 1, side="right")
            edge = np.minimum(edge, self.first[node + 1] - 1)
            ids[row, t] = self.token[edge]
            order = self._place[edge].argsort(kind="stable")
            node, row = self.target[edge[order]], row[order]
        return ids[random.permutation(count)]

    def text(self, length: int, random: np.random.Generator) -> Ints:
        """One long sample (T,)."""
        ends, first, target = self._ends.tolist(), self.first.tolist(), self.target.tolist()
        node, path = int(self._first_node(random.random(1))[0]), []
        for uniform in random.random(length).tolist():
            path.append(bisect_right(ends, node + uniform, first[node], first[node + 1] - 1))
            node = target[path[-1]]
        return self.token[path]

    def lead_in(self, length: int, random: np.random.Generator) -> list[int]:
        """Tokens after which the chain is in its first state, as surely as 16 walks back from there can find."""
        flow, found = self.start[self.source] * self.p, {}
        for _ in range(16):
            node, ids = 0, []
            for _ in range(length):
                edges = np.flatnonzero(self.target == node)
                edge = random.choice(edges, p=flow[edges] / flow[edges].sum())
                node, ids = self.source[edge], [int(self.token[edge]), *ids]
            belief = self.start
            for token in ids:
                on = self.token == token
                belief = np.bincount(self.target[on], belief[self.source[on]] * self.p[on], len(belief))
                belief = belief / belief.sum()
            found[round(belief[0], 9)] = ids
        return found[max(found)]

    def _first_node(self, uniform: Floats) -> Ints:
        return np.searchsorted(self.start.cumsum()[:-1], uniform, side="right")

    def truth(self, ids: Ints) -> Iterator[tuple[slice, int, Floats]]:
        """Yields (rows, t, probs): the next token's distribution in those rows of ids after their first t tokens.

        This is the forward algorithm, on the nodes that each window may be in and no others.
        Once a window has become impossible, its probabilities are all 0.
        """
        nodes, V = len(self.start), self.vocabulary
        chunk = max(1, 2**21 // len(self.p))  # at first, every window may be on every edge
        for begin in range(0, len(ids), chunk):
            rows = slice(begin, begin + chunk)
            N, T = ids[rows].shape
            row, node, belief = np.arange(N).repeat(nodes), np.tile(np.arange(nodes), N), np.tile(self.start, N)
            for t in range(T + 1):
                degree = self.first[node + 1] - self.first[node]
                edge = np.arange(degree.sum()) + (self.first[node] - degree.cumsum() + degree).repeat(degree)
                row, token = row.repeat(degree), self.token[edge]
                flow = np.maximum(belief.repeat(degree) * self.p[edge], TINY)
                yield rows, t, np.bincount(row * V + token, flow, N * V).reshape(N, V).astype(np.float64, copy=False)
                if t < T:
                    seen = token == ids[rows, t][row]
                    places, place = np.unique(row[seen] * nodes + self.target[edge[seen]], return_inverse=True)
                    row, node = np.divmod(places, nodes)
                    belief = np.bincount(place, flow[seen])
                    belief = belief / np.bincount(row, belief)[row]

    def possible_lengths(self, ids: Ints) -> Ints:
        """How many tokens (N,) each row of ids has before its first impossible one."""
        lengths = np.zeros(len(ids), dtype=np.int64)
        for rows, t, probs in self.truth(ids):
            lengths[rows][probs.any(-1)] = t
        return lengths
