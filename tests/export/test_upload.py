"""The real Hub client against a loopback stand-in."""

import base64
import json
import sys

from tests.fake_hub import COMMIT, IMPATIENT_SET_LM, Handler, fake_hub
from tests.helpers import contents, json_lines, run

TOKEN = "hf_made_up_for_this_test"


class WritableHub(Handler):
    def read_body(self):
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def do_GET(self):
        if "/auth-check" in self.path:
            return self.reply(200 if "/models/me/" in self.path and TOKEN in self.headers["Authorization"] else 403)
        return super().do_GET()

    def do_PUT(self):
        self.server.large_files[self.path.rpartition("/")[2]] = self.read_body()
        self.reply(200)

    def do_POST(self):
        hub, address = self.server, self.server.env["HF_ENDPOINT"]
        if self.path == "/api/repos/create":
            request = json.loads(self.read_body())
            name = f"{request['organization']}/{request['name']}"
            status = 409 if name in hub.repos else 200
            hub.repos.setdefault(name, {})
            hub.public |= {name} if status == 200 and request["visibility"] == "public" else set()
            return self.reply(status, {"url": f"{address}/{name}"})
        if self.path == "/api/validate-yaml":
            self.read_body()
            if status := hub.refusal(self.command, self.path):
                return self.reply(status, b"<html>Bad gateway</html>")
            return self.reply(200, {"warnings": [], "errors": []})
        if "/preupload/" in self.path:
            paths = [file["path"] for file in json.loads(self.read_body())["files"]]
            modes = [
                {"path": p, "uploadMode": "lfs" if "safetensors" in p else "regular", "shouldIgnore": False}
                for p in paths
            ]
            return self.reply(200, {"files": modes})
        if self.path.endswith("/objects/batch"):
            objects = json.loads(self.read_body())["objects"]
            return self.reply(
                200, {"objects": [o | {"actions": {"upload": {"href": f"{address}/lfs/{o['oid']}"}}} for o in objects]}
            )
        if "/commit/" in self.path:
            return self.commit(self.path.removeprefix("/api/models/").partition("/commit/")[0])
        return super().do_GET()

    def commit(self, name):
        hub, operations = self.server, json_lines(self.read_body().decode())
        hub.attempts += 1
        if hub.attempts == 1:
            return self.reply(500)
        for file in (operation["value"] for operation in operations if operation["key"] != "header"):
            hub.repos[name][file["path"]] = (
                hub.large_files[file["oid"]] if "oid" in file else base64.b64decode(file["content"])
            )
        return self.reply(200, {"commitUrl": f"{hub.env['HF_ENDPOINT']}/{name}/commit/{COMMIT}", "commitOid": COMMIT})


def test_an_upload_is_checked_first_retried_private_and_loads_by_name(cli, pretrained, tmp_path):
    out = tmp_path / "out"
    command = [sys.executable, "-c", IMPATIENT_SET_LM, "export", pretrained, "--out", out, "--push"]
    with fake_hub({"other/model": {}, "me/open": {}}, tmp_path / "home", WritableHub) as hub:
        hub.public, hub.large_files, hub.attempts = {"me/open"}, {}, 0
        signed_in = hub.env | {"HF_TOKEN": TOKEN}
        assert "needs a Hugging Face token" in run(*command, "me/set", env=hub.env | {"HF_TOKEN": ""}, code=1)
        assert "Cannot write to other/model" in run(*command, "other/model", env=signed_in, code=1)
        assert "exists and is public" in run(*command, "me/open", env=signed_in, code=1)
        assert not out.exists()

        cli("export", pretrained, "--out", out)
        (out / "notes.txt").write_text("Not for upload.")
        assert "Uploaded as" in run(*command, "me/set", env=signed_in)
        assert hub.attempts == 2 and "me/set" not in hub.public
        assert hub.repos["me/set"] == {name: data for name, data in contents(out).items() if name != "notes.txt"}
        assert not any(TOKEN.encode() in data for data in hub.repos["me/set"].values())

        snippet = hub.repos["me/set"]["README.md"].decode().split("```python")[1].split("```")[0]
        assert 'model="me/set"' in snippet
        assert "token_str" in run(
            sys.executable, "-c", f"import sys; sys.modules['set_lm'] = None{snippet}", env=signed_in
        )


def test_a_gateways_error_page_is_retried(tmp_path):
    (tmp_path / "README.md").write_text("A card.")
    script = "import pathlib; from set_lm.export.upload import upload; upload(pathlib.Path(), ['README.md'], 'me/set')"
    with fake_hub({"me/set": {}}, tmp_path / "home", WritableHub) as hub:
        hub.attempts, refusals = 1, [502]
        hub.refusal = lambda method, path: refusals.pop() if refusals else None
        run(sys.executable, "-c", script, env=hub.env | {"HF_TOKEN": TOKEN}, cwd=tmp_path)
        assert not refusals and hub.repos["me/set"] == {"README.md": b"A card."}
