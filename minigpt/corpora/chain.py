"""A hidden Markov chain that emits one token on each edge. It draws text, and computes the truth.

Shape letters: N windows, T tokens, V vocabulary, E edges.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from minigpt.corpora.stationary import stationary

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

    def text(self, length: int, random: np.random.Generator, node: int | None = None) -> Ints:
        """One long sample (T,), from this node or from anywhere."""
        ends, first, target = self._ends.tolist(), self.first.tolist(), self.target.tolist()
        node, path = int(self._first_node(random.random(1))[0]) if node is None else node, []
        for uniform in random.random(length).tolist():
            path.append(bisect_right(ends, node + uniform, first[node], first[node + 1] - 1))
            node = target[path[-1]]
        return self.token[path]

    def lead_in(self, length: int, random: np.random.Generator) -> list[int]:
        """Tokens after which the chain is in its first state, as surely as 16 walks back from there can find."""
        flow, walks = self.start[self.source] * self.p, np.empty((16, length), dtype=np.int64)
        for walk in walks:
            node = 0
            for t in reversed(range(length)):
                edges = np.flatnonzero(self.target == node)
                edge = random.choice(edges, p=flow[edges] / flow[edges].sum())
                node, walk[t] = self.source[edge], self.token[edge]
        beliefs = Beliefs(self, len(walks))
        for tokens in walks.T:
            beliefs.advance(tokens)
        sure = np.bincount(beliefs.row, beliefs.weight * (beliefs.node == 0), len(walks))
        return list(walks[sure.round(9).argmax()].tolist())

    def _first_node(self, uniform: Floats) -> Ints:
        return np.searchsorted(self.start.cumsum()[:-1], uniform, side="right")

    def truth(self, ids: Ints) -> Iterator[tuple[slice, int, Floats]]:
        """Yields (rows, t, probs): the next token's distribution in those rows of ids after their first t tokens."""
        chunk = max(1, 2**21 // len(self.p))  # at first, every window may be on every edge
        for begin in range(0, len(ids), chunk):
            rows = slice(begin, begin + chunk)
            beliefs = Beliefs(self, len(ids[rows]))
            yield rows, 0, beliefs.probs()
            for t, tokens in enumerate(ids[rows].T, 1):
                beliefs.advance(tokens)
                yield rows, t, beliefs.probs()

    def possible_lengths(self, prompt: Sequence[int], ids: Ints) -> Ints:
        """How many tokens (N,) each row of ids has before its first impossible one, after the prompt."""
        beliefs, lengths = Beliefs.after(self, prompt), np.zeros(len(ids), dtype=np.int64)
        beliefs.select(np.zeros_like(lengths))
        for t, tokens in enumerate(ids.T, 1):
            beliefs.advance(tokens)
            lengths[beliefs.row] = t
        return lengths


class Beliefs:
    """The forward algorithm for N texts: the nodes that each may be in, and how likely each is.

    There is an entry (row, node, weight) only where a text can be. One that has become impossible has none.
    """

    def __init__(self, chain: Chain, texts: int = 1) -> None:
        self.chain, self.texts, nodes = chain, texts, len(chain.start)
        self._set(np.arange(texts).repeat(nodes), np.tile(np.arange(nodes), texts), np.tile(chain.start, texts))

    @classmethod
    def after(cls, chain: Chain, prompt: Sequence[int]) -> "Beliefs":
        beliefs = cls(chain)
        for token in prompt:
            beliefs.advance(np.array([token]))
        return beliefs

    def probs(self) -> Floats:
        """The next token's distribution (N, V), or zeros for an impossible text."""
        V = self.chain.vocabulary
        sums = np.bincount(self.edge_row * V + self.chain.token[self.edge], self.flow, self.texts * V)
        return sums.reshape(self.texts, V).astype(np.float64, copy=False)

    def advance(self, tokens: Ints) -> None:
        """Keeps the edges that emit each text's token (N,), and follows them."""
        nodes, taken = len(self.chain.start), self.chain.token[self.edge] == tokens[self.edge_row]
        arrivals = self.edge_row[taken] * nodes + self.chain.target[self.edge[taken]]
        places, place = np.unique(arrivals, return_inverse=True)
        row, node = np.divmod(places, nodes)
        weight = np.bincount(place, self.flow[taken])
        self._set(row, node, weight / np.bincount(row, weight)[row])

    def select(self, rows: Ints) -> None:
        owner, entry = _runs(np.searchsorted(self.row, rows), np.searchsorted(self.row, rows + 1))
        self.texts = len(rows)
        self._set(owner, self.node[entry], self.weight[entry])

    def _set(self, row: Ints, node: Ints, weight: Floats) -> None:
        self.row, self.node, self.weight = row, node, weight
        entry, self.edge = _runs(self.chain.first[node], self.chain.first[node + 1])  # each entry's ways out
        self.edge_row, self.flow = row[entry], np.maximum(weight[entry] * self.chain.p[self.edge], TINY)


def _runs(starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """The pairs (i, j) for every j in range(starts[i], ends[i])."""
    sizes = ends - starts
    owner = np.arange(len(sizes)).repeat(sizes)
    before = sizes.cumsum() - sizes  # how many pairs the earlier runs have
    return owner, starts[owner] + np.arange(len(owner)) - before[owner]
