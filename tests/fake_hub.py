"""A loopback stand-in for the Hugging Face Hub, which can be told to fail. Clients reach it through HF_ENDPOINT."""

import hashlib
import io
import json
import re
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import parse_qs, unquote, urlsplit

import pyarrow
import pyarrow.parquet

COMMIT = "c0ffee".ljust(40, "0")


def parquet(columns, **options):
    buffer = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table(columns), buffer, **options)
    return buffer.getvalue()


def entry(path, data):
    return {"type": "file", "path": path, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", length=None, **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": length or len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def do_GET(self):
        url = urlsplit(self.path)
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        route = re.fullmatch(
            r"(/api)?(?:/datasets|/models)?/([^/]+/[^/]+)(?:/([\w-]+)/([^/]+)/?(.*))?", unquote(url.path)
        )
        if status := self.server.refusal(self.command, unquote(url.path)):
            return self.reply(status)
        if route is None or route[2] not in self.server.repos:
            return self.reply(404, X_Error_Code="RepoNotFound")
        is_api, repo, action, _, path = route.groups()
        files = self.server.repos[repo]
        if not is_api:
            return self.send_file(files, path)
        if action == "tree":
            return self.send_tree(files, path, parse_qs(url.query).get("recursive", ["false"])[0].lower() == "true")
        if action == "paths-info":
            asked = parse_qs(self.body.decode())["paths"]
            return self.reply(200, [entry(name, files[name]) for name in asked if name in files])
        return self.reply(
            200,
            {
                "id": repo,
                "sha": COMMIT,
                "private": repo not in self.server.public,
                "siblings": [{"rfilename": name} for name in files],
            },
        )

    do_HEAD = do_POST = do_GET

    def send_tree(self, files, folder, is_recursive):
        prefix = f"{folder}/" if folder else ""
        inside = {name: data for name, data in files.items() if name.startswith(prefix)}
        if folder and not inside:
            return self.reply(404, X_Error_Code="EntryNotFound")
        folders = {prefix + name[len(prefix) :].split("/")[0] for name in inside} - inside.keys()
        listed = [entry(name, data) for name, data in inside.items() if is_recursive or "/" not in name[len(prefix) :]]
        return self.reply(200, [*({"type": "directory", "path": name, "oid": COMMIT} for name in folders), *listed])

    def send_file(self, files, path):
        if path not in files:
            return self.reply(404, X_Error_Code="EntryNotFound", X_Repo_Commit=COMMIT)
        data, headers = files[path], {"X_Repo_Commit": COMMIT, "ETag": f'"{entry(path, files[path])["oid"]}"'}
        status, first = 200, 0
        if wanted := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")):
            first, last = int(wanted[1]), min(int(wanted[2] or len(data)), len(data) - 1)
            status, headers["Content_Range"] = 206, f"bytes {first}-{last}/{len(data)}"
            data = data[first : last + 1]
        if self.command == "GET":
            self.server.downloads.append((path, first, len(data)))
            if fault := self.server.fault(path, first):
                return (
                    self.reply(status, data[: len(data) // 2], len(data), **headers)
                    if fault == "drop"
                    else self.reply(fault)
                )
        return self.reply(status, data, **headers)


@contextmanager
def fake_hub(repos, home, handler=Handler):
    """`repos` maps names to {path: bytes}. Set `.fault` to answer downloads with a status, or "drop" to cut them.

    Set `.refusal` to answer any other request with a status.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.repos, server.downloads, server.fault = repos, [], lambda path, offset: None
        server.public, server.refusal = set(), lambda method, path: None
        server.env = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(home)}
        server.env |= {"HF_HUB_DISABLE_XET": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_UPDATE_DOWNLOAD_COUNTS": "0"}
        server.env |= {"HF_HUB_OFFLINE": "0", "HF_HUB_CACHE": str(home / "hub"), "HF_HUB_ETAG_TIMEOUT": "60"}
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


# Cuts the pauses between retries short, but not the brief one for Arrow's threads.
SHORT_PAUSES = """
import sys, time
sleep = time.sleep
time.sleep = lambda seconds: sleep(seconds if seconds < 1 else 0.01)
"""
# Runs set-lm with those pauses, and without the libraries' look-up at the dataset viewer.
IMPATIENT_SET_LM = f"""{SHORT_PAUSES}
import datasets
datasets.config.USE_PARQUET_EXPORT = False
from set_lm.cli.main import main
sys.exit(main(sys.argv[1:]))
"""
