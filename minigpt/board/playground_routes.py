"""The Playground's routes. PyTorch is imported when the first one is asked for."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

from minigpt.board.catalog import Catalog
from minigpt.board.jobs import Jobs
from minigpt.board.turns import Lane

if TYPE_CHECKING:
    from minigpt.board.playground import Playground


def routes(catalog: Catalog) -> dict[str, Callable[[dict[str, Any]], Any]]:
    quick = Lane(1, is_slow=False)
    searches = Lane(2, is_slow=True)
    jobs = Jobs()

    @cache
    def playground() -> "Playground":
        from minigpt.board.playground import Playground

        return Playground(catalog)

    def quickly(work: Callable[["Playground"], Any]) -> Any:
        return quick.submit(lambda: work(playground())).result()

    def explain(asked: dict[str, Any]) -> Any:
        choice = quickly(lambda each: each.choice(asked))
        lane = searches if choice.needs_search else quick
        return lane.submit(choice.explain).result()

    return {
        "/controls": lambda asked: quickly(lambda each: each.controls()),
        "/explain": explain,
        "/attention": lambda asked: quickly(lambda each: each.attention(asked)),
        "/write": lambda asked: jobs.start(quickly(lambda each: each.write(asked))),
        "/whole": lambda asked: jobs.start(quickly(lambda each: each.whole(asked))),
        "/progress": jobs.progress,
        "/stop": jobs.stop,
    }
