"""As much of the Hub as the real client needs to push a model and fetch it, on loopback."""

import base64
import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

import huggingface_hub
import pytest
import transformers
from huggingface_hub import constants

USER, TOKEN = "someone", "hf_madeUpForTheStandInHub"
_REPO = r"([^/]+/[^/]+)"
_NO_REPO = 404, {}, {"X-Error-Code": "RepoNotFound"}


class Hub(ThreadingHTTPServer):
    """`commits` has each repo's states, oldest first, as {path: bytes}. `bodies` has all that was sent."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.commits, self.private, self.bodies, self.revisions = {}, {}, [], []
        self.branches, self.public_datasets = {"main"}, set()
        self.refused_commits = 0

    def files(self, repo):
        return self.commits[repo][-1]

    def sha(self, repo):
        return hashlib.sha1(f"{repo}{len(self.commits[repo])}".encode()).hexdigest()

    def create(self, body):
        request = json.loads(body)
        repo = f"{request.get('organization') or USER}/{request['name']}"
        self.commits.setdefault(repo, [{}])
        self.private.setdefault(repo, bool(request.get("private") or request.get("visibility") == "private"))
        return 200, {"url": f"{self.url}/{repo}"}

    def preupload(self, body, repo):
        request = json.loads(body)
        self.bodies += [base64.b64decode(file["sample"]) for file in request["files"]]
        patterns = request.get("gitIgnore", self.files(repo).get(".gitignore", b"").decode()).split()
        return 200, {
            "files": [
                {"path": path, "uploadMode": "regular", "shouldIgnore": any(map(PurePosixPath(path).match, patterns))}
                for path in (file["path"] for file in request["files"])
            ]
        }

    def commit(self, body, repo, revision):
        if self.refused_commits:
            self.refused_commits -= 1
            return 403, {"error": "The storage is full."}
        files = dict(self.files(repo))
        for line in map(json.loads, body.splitlines()):
            if line["key"] == "file":
                files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
            elif line["key"] == "deletedFile":
                del files[line["value"]["path"]]
        self.commits[repo].append(files)
        self.revisions.append(revision)
        return 200, {"commitUrl": f"{self.url}/{repo}/commit/{self.sha(repo)}", "commitOid": self.sha(repo)}

    def branch(self, _body, _repo, name):
        self.branches.add(name)
        return 200, {}

    def dataset(self, _body, repo):
        return (200, {"id": repo}) if repo in self.public_datasets else _NO_REPO

    def info(self, _body, repo):
        if repo not in self.commits:
            return _NO_REPO
        siblings = [{"rfilename": path} for path in self.files(repo)]
        return 200, {"id": repo, "sha": self.sha(repo), "private": self.private[repo], "siblings": siblings}

    def tree(self, _body, repo, revision):
        if revision not in {*self.branches, self.sha(repo)}:
            return 404, {}, {"X-Error-Code": "RevisionNotFound"}
        return 200, [
            {"type": "file", "path": path, "size": len(data), "oid": ""} for path, data in self.files(repo).items()
        ]

    def resolve(self, _body, repo, path):
        data = self.files(repo).get(path)
        headers = {"X-Repo-Commit": self.sha(repo)}
        if data is None:
            return 404, {}, headers | {"X-Error-Code": "EntryNotFound"}
        return 200, data, headers | {"ETag": hashlib.sha1(data).hexdigest()}


_ROUTES = {
    "/api/repos/create": Hub.create,
    "/api/validate-yaml": lambda *_: (200, {}),
    f"/api/models/{_REPO}/branch/(.+)": Hub.branch,
    f"/api/datasets/{_REPO}": Hub.dataset,
    "/api/whoami-v2": lambda *_: (200, {"name": USER}),
    f"/api/models/{_REPO}/preupload/.+": Hub.preupload,
    f"/api/models/{_REPO}/commit/(.+)": Hub.commit,
    f"/api/models/{_REPO}/tree/([^/]+)": Hub.tree,
    f"/api/models/{_REPO}(?:/revision/.+)?": Hub.info,
    f"/{_REPO}/resolve/[^/]+/(.+)": Hub.resolve,
}


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        body, path = self.rfile.read(int(self.headers.get("Content-Length", 0))), unquote(urlsplit(self.path).path)
        self.server.bodies.append(body)
        if self.command == "POST" and "validate" not in path and self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.send(401, {"error": "Invalid username or password."})
        for pattern, route in _ROUTES.items():
            if match := re.fullmatch(pattern, path):
                return self.send(*route(self.server, body, *match.groups()))
        return self.send(404, {}, {"X-Error-Code": "EntryNotFound"})

    do_GET = do_HEAD = do_POST = answer

    def send(self, status, content, headers=None):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    def log_message(self, *_):
        pass


@contextmanager
def serving(folder):
    """Point this process's client at a fresh Hub, and at nothing else. A child needs `hub.environment`."""
    with Hub() as hub, pytest.MonkeyPatch.context() as patch:
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        hub.environment = {"HF_ENDPOINT": hub.url, "HF_HOME": str(folder), "HF_HUB_CACHE": str(folder / "hub")}
        hub.environment |= {"HF_HUB_OFFLINE": "0", "HF_HUB_DISABLE_XET": "1", "HF_TOKEN": TOKEN}
        patch.setenv("HF_TOKEN", TOKEN)
        # The client reads the rest of its environment once, on import.
        patch.setattr(constants, "ENDPOINT", hub.url)
        patch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", hub.url + "/{repo_id}/resolve/{revision}/{filename}")
        patch.setattr(constants, "HF_HUB_CACHE", str(folder / "hub"))
        patch.setattr(constants, "HF_HUB_OFFLINE", False)
        patch.setattr(constants, "HF_HUB_DISABLE_XET", True)
        patch.setattr(transformers.utils.hub.hf_api(), "endpoint", hub.url)
        patch.setattr(huggingface_hub.hf_api.api, "endpoint", hub.url)

        def stay_on_loopback(request):
            assert str(request.url).startswith(f"{hub.url}/"), request.url

        hooks = huggingface_hub.get_session().event_hooks
        patch.setitem(hooks, "request", [stay_on_loopback, *hooks["request"]])
        try:
            yield hub
        finally:
            hub.shutdown()
