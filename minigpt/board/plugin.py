"""The plugin and its routes. Every TensorBoard imports it, so PyTorch waits until it is asked for."""

import json
from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tensorboard.backend import http_util
from tensorboard.plugins import base_plugin
from werkzeug import Request

from minigpt import limits
from minigpt.board.catalog import Catalog
from minigpt.limits import InputError
from minigpt.runs.events import TAB

STATIC = Path(__file__).parent / "static"
TYPES = {".js": "text/javascript", ".css": "text/css"}


class Loader(base_plugin.TBLoader):  # type: ignore[misc]
    def define_flags(self, parser: ArgumentParser) -> None:
        help = "A model for the Decoding tab's playground: hf:NAME, or a folder. It can be given more than once."
        parser.add_argument("--decoding_model", action="append", default=[], metavar="MODEL", help=help)

    def load(self, context: base_plugin.TBContext) -> "DecodingPlugin":
        flags = context.flags
        return DecodingPlugin(Catalog(context.logdir, flags.decoding_model, flags.logdir_spec))


class DecodingPlugin(base_plugin.TBPlugin):  # type: ignore[misc]
    plugin_name = TAB

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog

    def is_active(self) -> bool:
        return bool(self.catalog.models or self.catalog.runs())

    def frontend_metadata(self) -> base_plugin.FrontendMetadata:
        return base_plugin.FrontendMetadata(es_module_path="/static/index.js", tab_name="Decoding", disable_reload=True)

    def get_plugin_apps(self) -> dict[str, Any]:
        from minigpt.board import playground_routes, training

        routes = training.routes(self.catalog) | playground_routes.routes(self.catalog)
        files = {f"/static/{file.name}": _file(file) for file in STATIC.iterdir() if file.suffix in TYPES}
        return files | {route: _json(answer) for route, answer in routes.items()}


def _file(path: Path) -> Any:
    return Request.application(lambda request: http_util.Respond(request, path.read_bytes(), TYPES[path.suffix]))


def _json(answer: Callable[[dict[str, Any]], Any]) -> Any:
    """A route that takes and gives JSON. A mistake becomes a message for the page."""

    def respond(request: Request) -> Any:
        try:
            if request.method != "POST" or request.mimetype != "application/json":  # which another site cannot send
                raise InputError("This takes JSON, by POST.")
            body = request.stream.read(limits.MOST["bytes of a request"] + 1)
            limits.check("bytes of a request", len(body), least=0)
            result, status = json.dumps(answer(json.loads(body)), allow_nan=False), 200
        except (ValueError, OSError) as error:
            result, status = json.dumps({"error": str(error)}), 400
        except (KeyError, TypeError, AttributeError, RecursionError) as error:
            result, status = json.dumps({"error": f"The request or the run is not as it should be: {error!r}"}), 400
        return http_util.Respond(request, result, "application/json", code=status)

    return Request.application(respond)
