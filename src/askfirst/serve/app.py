"""The routes, with what all requests share: the API key, the size of a body, errors and counting."""

import asyncio
import secrets
import time
import traceback
from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import Any, cast

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse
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
from askfirst.serve.ask import Asked, ask_job
from askfirst.serve.describing import PAGE, PAGE_POLICY, model_facts, taking
from askfirst.serve.limits import LARGEST_BODY, SECONDS_FOR_A_BODY, RefusalError
from askfirst.serve.listening import names_loopback
from askfirst.serve.metrics import Metrics
from askfirst.serve.queue import JobQueue
from askfirst.serve.versions import Versions

_Handler = Callable[[Request], Awaitable[Response]]
_ROUTES = "POST /ask, POST /v1/chat/completions, GET /v1/models, or another route of GET /openapi.json"
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}


def create_app(
    name: str, versions: Versions, queue: JobQueue, metrics: Metrics, key: str | None, listener: Listener
) -> FastAPI:
    class Route(APIRoute):
        """A route that checks the key, turns any error into a reply, and is counted."""

        def get_route_handler(self) -> Callable[[Request], Any]:
            return _guarded(super().get_route_handler(), self.path_format, key, metrics, listener)

    app = FastAPI(title="askfirst", version=version("askfirst"), openapi_url=None)
    app.router.route_class = Route

    def ready() -> SavedAnswerer:
        if versions.current is None:
            raise RefusalError(503, "The model is still loading. Try again shortly.", "loading")
        return versions.current

    # Once a request's body is read, `receive` returns only when its client leaves.
    @app.post("/ask", openapi_extra=taking(Asked, or_a_list=True))
    async def ask(request: Request) -> Response:
        """The answer to one text, or to each of a list: as `askfirst ask --json` gives it, with the `version`."""
        ready()
        return _json(await queue.submit(ask_job(await _body(request)), request.receive))

    async def completed(
        request: Request, asked: chat.ChatRequest, form: Callable[[dict[str, Any]], object]
    ) -> Response:
        completion = cast(dict[str, Any], await queue.submit(chat.chat_job(asked, name), request.receive))
        if asked.stream:
            return Response("".join(chat.events(completion, asked, form)), media_type="text/event-stream")
        return _json(form(completion))

    @app.post("/v1/chat/completions", openapi_extra=taking(chat.ChatRequest))
    async def complete_a_chat(request: Request) -> Response:
        """OpenAI's chat completion. The system message is the question."""
        ready()
        return await completed(request, chat.ChatRequest.model_validate(await _body(request)), dict)

    @app.post("/v1/completions", openapi_extra=taking(chat.TextRequest))
    async def complete_a_text(request: Request) -> Response:
        """OpenAI's completion. The prompt is the text to read."""
        ready()
        return await completed(request, chat.TextRequest.model_validate(await _body(request)).as_chat(), chat.as_text)

    @app.get("/v1/models")
    async def models() -> Response:
        """The names that a client may give as `model`: the folder's, and one for each task."""
        return _json({"object": "list", "data": chat.model_list(name, ready())})

    @app.get("/v1/models/{model:path}")
    async def one_model(model: str) -> Response:
        """One of those."""
        chat.task_of(model, name, answerer := ready())
        return _json(next(one for one in chat.model_list(name, answerer) if one["id"] == model))

    @app.get("/model")
    async def tasks_and_history() -> Response:
        """The model's `name`, `version`, `tasks` and `stages`."""
        return _json(model_facts(name, ready()))

    @app.head("/health", include_in_schema=False)
    @app.get("/health")
    async def health() -> Response:
        """The `version` that is served, and whether it is `stale`. It needs no key."""
        return _json({"status": "ready", "version": ready().version, "stale": versions.problem is not None})

    @app.get("/metrics", response_class=PlainTextResponse)
    async def prometheus() -> Response:
        """Counts and histograms for Prometheus."""
        return Response(metrics.text(), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", response_class=HTMLResponse)
    async def page() -> Response:
        """A page to try the model on. It holds nothing of the model, and asks for any key."""
        return HTMLResponse(PAGE, headers={"Content-Security-Policy": PAGE_POLICY})

    @app.get("/openapi.json")
    async def routes() -> Response:
        """This description."""
        access = {"securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}}
        described = app.openapi()
        return _json(
            described | {"components": described.get("components", {}) | access, "security": [{"key": []}] * bool(key)}
        )

    @app.exception_handler(HTTPException)
    async def no_route(request: Request, error: HTTPException) -> Response:
        return _refused(RefusalError(error.status_code, f"{error.detail}. Use {_ROUTES}."))

    return app


def _guarded(handler: _Handler, path: str, key: str | None, metrics: Metrics, listener: Listener) -> _Handler:
    async def guarded(request: Request) -> Response:
        started = time.monotonic()
        try:
            if path not in ("/health", "/"):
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
