"""As much of S3 as the reader needs, served from a folder by threads of this process.

Those threads need the GIL. So a call that reads from here and keeps the GIL never returns.
"""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit


class Bucket(ThreadingHTTPServer):
    URL = "s3://bucket"

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        files = sorted(path for path in folder.rglob("*") if path.is_file())
        self.files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
        # Called before each answer.
        self.on_request = lambda: None
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def options(self):
        """With an endpoint and keys, the client never looks for either anywhere else."""
        settings = {
            "aws_endpoint": f"http://127.0.0.1:{self.server_port}",
            "aws_access_key_id": "tester",
            "aws_secret_access_key": "only-for-tests",
            "aws_region": "us-east-1",
            "aws_allow_http": "true",
        }
        return {"storage_options": settings, "no_cache": True, "threads": 2}

    def listing(self, prefix, delimiter):
        entries = {}
        for key, contents in self.files.items():
            if not key.startswith(prefix):
                continue
            first, slash, _ = key.removeprefix(prefix).partition("/")
            if delimiter and slash:
                folder = f"{prefix}{first}/"
                entries[folder] = f"<CommonPrefixes><Prefix>{folder}</Prefix></CommonPrefixes>"
            else:
                entries[key] = (
                    f"<Contents><Key>{key}</Key><Size>{len(contents)}</Size><ETag>1</ETag>"
                    "<LastModified>2020-01-01T00:00:00Z</LastModified></Contents>"
                )
        return f"<ListBucketResult>{''.join(entries.values())}</ListBucketResult>".encode()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.on_request()
        url = urlsplit(self.path)
        query = parse_qs(url.query)
        if "list-type" in query:
            prefix = query.get("prefix", [""])[0]
            return self.answer(200, self.server.listing(prefix, "delimiter" in query))
        contents = self.server.files.get(unquote(url.path).removeprefix("/bucket/"))
        if contents is None:
            return self.answer(404, b"")
        if "Range" not in self.headers:
            return self.answer(200, contents)
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        last = min(last, len(contents) - 1)
        self.answer(206, contents[first : last + 1], f"bytes {first}-{last}/{len(contents)}")

    do_HEAD = do_GET

    def answer(self, status, body, content_range=None):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", "1")
        self.send_header("Last-Modified", "Wed, 01 Jan 2020 00:00:00 GMT")
        if content_range:
            self.send_header("Content-Range", content_range)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass
