"""Serve one workbench to a browser on this machine: its page, its requests, and nothing else."""

import json
import secrets
import socket

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from treesmith.builder.protocol import answer
from treesmith.builder.workbench import Workbench
from treesmith.views.page import builder_page

LOOPBACK = "127.0.0.1"
MAX_REQUEST_BYTES = 16_000_000
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # the address holds the token
    "X-Content-Type-Options": "nosniff",
}


class Server:
    """Making it takes the port, so `address` is good at once. With port 0, the system chooses a free one."""

    def __init__(self, bench: Workbench, port: int = 0) -> None:
        self._bench = bench
        self._socket = socket.create_server((LOOPBACK, port))
        self._token = secrets.token_urlsafe(32)
        port = self._socket.getsockname()[1]
        self._hosts = {f"{name}:{port}".removesuffix(":80") for name in (LOOPBACK, "localhost")}
        self.address = f"http://{LOOPBACK}:{port}/?token={self._token}"
        app = Starlette(
            routes=[Route("/", self._page), Route("/api", self._api, methods=["POST"])],
            middleware=[Middleware(BaseHTTPMiddleware, dispatch=self._guard)],
        )
        config = uvicorn.Config(
            app, log_config=None, access_log=False, ws="none", lifespan="off", proxy_headers=False
        )
        self._server = uvicorn.Server(config)

    def run(self) -> None:
        """Serve until Ctrl-C, or until `stop`."""
        with self._socket:
            self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True

    async def _guard(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        """Host defeats a site whose name resolves to this machine, and Origin a page that posts to it."""
        host, token = request.headers.get("host"), request.query_params.get("token", "")
        if host not in self._hosts or request.headers.get("origin") not in (None, f"http://{host}"):
            response: Response = PlainTextResponse("The builder answers only its own page.", 403)
        elif not secrets.compare_digest(token.encode(), self._token.encode()):
            response = PlainTextResponse("Open the whole address that treesmith build printed last.", 403)
        else:
            response = await call_next(request)
        response.headers.update(_HEADERS)
        return response

    async def _page(self, request: Request) -> Response:
        return HTMLResponse(builder_page())

    async def _api(self, request: Request) -> Response:
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_REQUEST_BYTES:
                return _json({"error": "The request is too large."}, 413)
        try:
            message = json.loads(body)
        except (ValueError, RecursionError):
            return _json({"error": "The request is not JSON."}, 400)
        return _json(await run_in_threadpool(answer, self._bench, message))


def _json(reply: object, status: int = 200) -> Response:
    """As ASCII, since a name may hold a character that UTF-8 cannot."""
    return Response(json.dumps(reply, separators=(",", ":")), status, media_type="application/json")
