"""Benchmarks. Each is a ratio to a peer or a limit, measured side by side. docs/performance.md has the results."""
