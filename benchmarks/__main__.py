"""Runs the benchmarks that need no outside file, each in a process of its own: all, or those that are named."""

import subprocess
import sys

for name in sys.argv[1:] or [
    "startup",
    "overhead",
    "sampler",
    "generation",
    "features",
    "steering",
    "questions",
    "board",
]:
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
