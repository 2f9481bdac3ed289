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
    """A chain's edges are sorted by the node that they leave: node i owns edges first[i] to first[i + 1]."""

    def __init__(self, vocabulary: int, rules: Sequence[tuple[int, Sequence[int], int, float]]) -> None:
        """Compiles rules (state, tokens, next state, probability) into edges. A state's rules share their prefixes."""
        state_count = 1 + max(state for state, *_ in rules)
        nodes: dict[tuple[int, int], int] = {}
        roots = list(range(state_count))  # the state that each node's emission began in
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
        outflow = np.bincount(source, flow)
        state_share = stationary(state_count, [(state, to, p) for state, _, to, p in rules])
        share = state_share[roots] * outflow  # how often the chain is at each node, in the long run
        self.vocabulary = vocabulary
        self.source = source
        self.p = flow / outflow[source]
        self.start = np.maximum(share / share.sum(), TINY)
        self.first = np.searchsorted(source, np.arange(len(roots) + 1))
        self._edge_rank = np.lexsort((self.token, self.target)).argsort()  # by where an edge leads, then its token
        # Node i's edges divide the interval from i to i + 1, so one search serves every window.
        ends = self.p.cumsum()
        starts = ends - self.p
        self._ends = source + np.minimum(ends - starts[self.first[source]], 1)
        self._ends[self.first[1:] - 1] = np.arange(1, len(roots) + 1)
        self._ends = np.maximum.accumulate(self._ends)

    @property
    def last_token_decides(self) -> bool:
        """Whether each token always leads to the same node, so that the truth depends on no earlier token."""
        return len(np.unique(self.target * self.vocabulary + self.token)) == len(np.unique(self.token))

    def windows(self, count: int, length: int, random: np.random.Generator) -> Ints:
        """Returns token ids (N, T). Each window is an exact sample, and together they are stratified.

        Windows with a similar past sit side by side and get evenly spread random numbers (Array-RQMC), so 100 that
        have reached `AB` go on with very nearly 60 `C`s. That takes most of the noise out of a batch.
        """
        spread = np.arange(count) * GOLDEN
        node = self._first_node((np.arange(count) + random.random()) / count)
        row = np.arange(count)
        ids = np.empty((count, length), dtype=np.int64)
        for t, shift in enumerate(random.random(length)):
            edge = np.searchsorted(self._ends, node + (spread + shift) % 1, side="right")
            edge = np.minimum(edge, self.first[node + 1] - 1)
            ids[row, t] = self.token[edge]
            order = self._edge_rank[edge].argsort(kind="stable")
            node = self.target[edge[order]]
            row = row[order]
        return ids[random.permutation(count)]

    def text(self, length: int, random: np.random.Generator, node: int | None = None) -> Ints:
        """Returns one sample (T,), which starts at `node` or else at one drawn from the stationary distribution."""
        ends = self._ends.tolist()
        first = self.first.tolist()
        target = self.target.tolist()
        if node is None:
            node = int(self._first_node(random.random(1))[0])
        path = []
        for uniform in random.random(length).tolist():
            edge = bisect_right(ends, node + uniform, first[node], first[node + 1] - 1)
            path.append(edge)
            node = target[edge]
        return self.token[path]

    def lead_in(self, length: int, random: np.random.Generator) -> list[int]:
        """Returns tokens that leave the chain in its first state: the surest of 16 random walks back from there."""
        flow = self.start[self.source] * self.p
        walks = np.empty((16, length), dtype=np.int64)
        for walk in walks:
            node = 0
            for t in reversed(range(length)):
                edges = np.flatnonzero(self.target == node)
                edge = random.choice(edges, p=flow[edges] / flow[edges].sum())
                node = self.source[edge]
                walk[t] = self.token[edge]
        beliefs = Beliefs(self, len(walks))
        for tokens in walks.T:
            beliefs.advance(tokens)
        p_first_state = np.bincount(beliefs.row, beliefs.weight * (beliefs.node == 0), len(walks))
        best = p_first_state.round(9).argmax()
        return list(walks[best].tolist())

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
        """Returns how many tokens (N,) each row of ids has before its first impossible one, after the prompt."""
        beliefs = Beliefs.after(self, prompt)
        lengths = np.zeros(len(ids), dtype=np.int64)
        beliefs.select(np.zeros_like(lengths))
        for t, tokens in enumerate(ids.T, 1):
            beliefs.advance(tokens)
            lengths[beliefs.row] = t
        return lengths


class Beliefs:
    """Beliefs run the forward algorithm for N texts: they hold the probability of each node, given each text.

    There is an entry (row, node, weight) only where a text can be. A text that has become impossible has none.
    """

    def __init__(self, chain: Chain, texts: int = 1) -> None:
        self.chain = chain
        self.texts = texts
        nodes = len(chain.start)
        row = np.arange(texts).repeat(nodes)
        node = np.tile(np.arange(nodes), texts)
        self._set(row, node, np.tile(chain.start, texts))

    @classmethod
    def after(cls, chain: Chain, prompt: Sequence[int]) -> "Beliefs":
        """Returns the beliefs about one text, which is the prompt."""
        beliefs = cls(chain)
        for token in prompt:
            beliefs.advance(np.array([token]))
        return beliefs

    def probs(self) -> Floats:
        """Returns the next token's distribution (N, V). An impossible text's row is all zeros."""
        V = self.chain.vocabulary
        cell = self.edge_row * V + self.chain.token[self.edge]  # an index into the flattened (N, V)
        sums = np.bincount(cell, self.flow, self.texts * V)
        return sums.reshape(self.texts, V).astype(np.float64, copy=False)

    def advance(self, tokens: Ints) -> None:
        """Keeps the edges that emit each text's token (N,), and follows them."""
        nodes = len(self.chain.start)
        taken = self.chain.token[self.edge] == tokens[self.edge_row]
        arrivals = self.edge_row[taken] * nodes + self.chain.target[self.edge[taken]]
        entries, entry_of_arrival = np.unique(arrivals, return_inverse=True)
        row, node = np.divmod(entries, nodes)
        weight = np.bincount(entry_of_arrival, self.flow[taken])
        self._set(row, node, weight / np.bincount(row, weight)[row])

    def select(self, rows: Ints) -> None:
        """Keeps the texts in these rows, in this order. A row may be repeated."""
        owner, entry = _expand_ranges(np.searchsorted(self.row, rows), np.searchsorted(self.row, rows + 1))
        self.texts = len(rows)
        self._set(owner, self.node[entry], self.weight[entry])

    def _set(self, row: Ints, node: Ints, weight: Floats) -> None:
        self.row = row
        self.node = node
        self.weight = weight
        entry, self.edge = _expand_ranges(self.chain.first[node], self.chain.first[node + 1])  # each entry's ways out
        self.edge_row = row[entry]
        self.flow = np.maximum(weight[entry] * self.chain.p[self.edge], TINY)


def _expand_ranges(starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """Returns the pairs (i, j) for every j in range(starts[i], ends[i]), as an array of i and an array of j."""
    sizes = ends - starts
    owner = np.arange(len(sizes)).repeat(sizes)
    before = sizes.cumsum() - sizes  # how many pairs the earlier ranges have
    return owner, starts[owner] + np.arange(len(owner)) - before[owner]
