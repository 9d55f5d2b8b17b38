"""The routes, with what all requests share: the API key, the size of a body, errors and counting."""

import asyncio
import secrets
import time
import traceback
from collections.abc import Awaitable, Callable
from typing import Any, cast

from fastapi import FastAPI, Request, Response
from fastapi.routing import APIRoute
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import ValidationError
from pydantic_core import ErrorDetails, from_json, to_json
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from askfirst.answering.answerer import SavedAnswerer
from askfirst.errors import InputError
from askfirst.events import Listener, Note
from askfirst.serve import chat
from askfirst.serve.ask import ask_job
from askfirst.serve.limits import LARGEST_BODY, SECONDS_FOR_A_BODY, RefusalError
from askfirst.serve.listening import names_loopback
from askfirst.serve.metrics import Metrics
from askfirst.serve.queue import JobQueue
from askfirst.serve.versions import Versions

_Handler = Callable[[Request], Awaitable[Response]]
_ROUTES = "POST /ask, POST /v1/chat/completions, GET /v1/models, GET /health or GET /metrics"
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}


def create_app(
    name: str, versions: Versions, queue: JobQueue, metrics: Metrics, key: str | None, listener: Listener
) -> FastAPI:
    class Route(APIRoute):
        """A route that checks the key, turns any error into a reply, and is counted."""

        def get_route_handler(self) -> Callable[[Request], Any]:
            return _guarded(super().get_route_handler(), self.path_format, key, metrics, listener)

    app = FastAPI(openapi_url=None)
    app.router.route_class = Route

    def ready() -> SavedAnswerer:
        if versions.current is None:
            raise RefusalError(503, "The model is still loading. Try again shortly.", "loading")
        return versions.current

    # Once a request's body is read, `receive` returns only when its client leaves.
    @app.post("/ask")
    async def ask(request: Request) -> Response:
        ready()
        return _json(await queue.submit(ask_job(await _body(request)), request.receive))

    @app.post("/v1/chat/completions")
    async def complete(request: Request) -> Response:
        ready()
        asked = chat.ChatRequest.model_validate(await _body(request))
        completion = cast(dict[str, Any], await queue.submit(chat.chat_job(asked, name), request.receive))
        if asked.stream:
            return Response("".join(chat.events(completion, asked)), media_type="text/event-stream")
        return _json(completion)

    @app.get("/v1/models")
    async def models() -> Response:
        return _json({"object": "list", "data": chat.model_list(name, ready())})

    @app.get("/v1/models/{model:path}")
    async def one_model(model: str) -> Response:
        chat.task_of(model, name, answerer := ready())
        return _json(next(one for one in chat.model_list(name, answerer) if one["id"] == model))

    @app.api_route("/health", methods=["GET", "HEAD"])
    async def health() -> Response:
        return _json({"status": "ready", "version": ready().version, "stale": versions.problem is not None})

    @app.get("/metrics")
    async def prometheus() -> Response:
        return Response(metrics.text(), media_type=CONTENT_TYPE_LATEST)

    @app.exception_handler(HTTPException)
    async def no_route(request: Request, error: HTTPException) -> Response:
        return _refused(RefusalError(error.status_code, f"{error.detail}. Use {_ROUTES}."))

    return app


def _guarded(handler: _Handler, path: str, key: str | None, metrics: Metrics, listener: Listener) -> _Handler:
    async def guarded(request: Request) -> Response:
        started = time.monotonic()
        try:
            if path != "/health":
                _check_access(request, key)
            response = await handler(request)
        except Exception as error:
            response = _refused(_as_refusal(error, listener))
        metrics.requests.labels(path, response.status_code).inc()
        metrics.seconds.labels(path).observe(time.monotonic() - started)
        return response

    return guarded


def _check_access(request: Request, key: str | None) -> None:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    if key and not (scheme.lower() == "bearer" and secrets.compare_digest(given.strip().encode(), key.encode())):
        raise RefusalError(
            401, "The API key is missing or wrong. Give the server's as `Authorization: Bearer KEY`.", "invalid_api_key"
        )
    # A web page can reach loopback by pointing its own name there. `request.url` has ours in place of a malformed one.
    if not key and not names_loopback(request.headers.get("host", "localhost")):
        raise RefusalError(403, "Without ASKFIRST_API_KEY, this server answers only to localhost. Start it with one.")


async def _body(request: Request) -> object:
    too_large = RefusalError(413, f"A body may have {LARGEST_BODY:,} bytes. Send fewer or shorter texts.")
    if int(request.headers.get("content-length", 0)) > LARGEST_BODY:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(SECONDS_FOR_A_BODY):
            async for chunk in request.stream():
                body += chunk
                if len(body) > LARGEST_BODY:
                    raise too_large
        return from_json(body.decode("utf-8-sig"), allow_inf_nan=False, cache_strings="keys")
    except (TimeoutError, ClientDisconnect):
        raise RefusalError(408, f"The body did not arrive within {SECONDS_FOR_A_BODY} seconds. Try again.") from None
    except ValueError as error:
        raise RefusalError(400, f"The body is not JSON in UTF-8: {error}. Correct it.") from None


def _as_refusal(error: Exception, listener: Listener) -> RefusalError:
    match error:
        case RefusalError():
            return error
        case InputError():
            return RefusalError(400, str(error))
        case ValidationError():
            problems = error.errors()
            where = ".".join(map(str, problems[0]["loc"])) or None
            return RefusalError(400, " ".join(map(_explained, problems[:3])), None, where)
    # An error's own message may quote a user's text.
    place = traceback.extract_tb(error.__traceback__)[-1]
    listener(Note(f"A request failed with {type(error).__name__}, at line {place.lineno} of {place.filename}."))
    return RefusalError(500, "The server could not answer. Its log says where it failed.")


def _explained(problem: ErrorDetails) -> str:
    where = " of ".join(f"item {one}" if isinstance(one, int) else f"`{one}`" for one in reversed(problem["loc"]))
    rules = {
        "missing": "is missing",
        "extra_forbidden": "is no field of this request",
        "model_type": "should be a JSON object with the request's fields",
    }
    rule = rules.get(problem["type"], problem["msg"].removeprefix("Input "))
    return f"{where[:1].upper()}{where[1:]}: {rule}." if where else f"The body {rule}."


def _refused(refusal: RefusalError) -> Response:
    return _json(refusal.content(), refusal.status)


def _json(content: object, status: int = 200) -> Response:
    return Response(to_json(content, inf_nan_mode="null"), status, _HEADERS.get(status), "application/json")
