"""The Playground's routes. PyTorch is imported when the first one is asked for."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

from minigpt.board.catalog import Catalog


def routes(catalog: Catalog) -> dict[str, Callable[[dict[str, Any]], Any]]:
    worker = ThreadPoolExecutor(1)  # models take turns, and PyTorch's threads start only once

    @cache
    def playground() -> Any:
        from minigpt.board.playground import Playground

        return Playground(catalog)

    def in_playground(job: str) -> Callable[[dict[str, Any]], Any]:
        return lambda asked: worker.submit(lambda: getattr(playground(), job)(asked)).result()

    return {f"/{job}": in_playground(job) for job in ("controls", "explain", "write")}
