"""Measures requests, delay and memory with archives on nginx and MinIO, which it starts on loopback."""

import argparse
import http.server
import os
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from commands import Cost
from pairs import Bench, add_arguments, measure

# nginx asks the gate before it serves a request, and the gate takes its time. So no data passes through Python.
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr crit;
events {{}}
http {{
    log_format sizes '$body_bytes_sent $http_range'; access_log requests.log sizes; sendfile on; proxy_buffering off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server {{
        listen 127.0.0.1:{web};
        location / {{ auth_request /gate; root .; }}
        location /bucket/ {{ auth_request /gate; proxy_pass http://127.0.0.1:{s3}; proxy_set_header Host $http_host; }}
        location = /gate {{ proxy_pass http://127.0.0.1:{gate}; }}
    }}
}}"""
STREAM = "import random, sys; b = random.randbytes(10**8); [sys.stdout.buffer.write(b) for _ in range({})]"
KEY = "benchmark"


class Gate(http.server.BaseHTTPRequestHandler):
    delay = 0.0

    def do_GET(self) -> None:
        time.sleep(Gate.delay)
        self.send_response_only(204)
        self.end_headers()


class GateServer(http.server.ThreadingHTTPServer):
    request_queue_size = 128


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def servers(home: Path, web: int, s3: int) -> Iterator[None]:
    gate = GateServer(("127.0.0.1", 0), Gate)
    threading.Thread(target=gate.serve_forever, daemon=True).start()
    (home / "nginx.conf").write_text(NGINX.format(web=web, s3=s3, gate=gate.server_port))
    (home / "s3/bucket").mkdir(parents=True)
    minio = ["minio", "server", "--quiet", "--config-dir", "config", "--address", f"127.0.0.1:{s3}", "s3"]
    with ExitStack() as stack:
        for command in (["nginx", "-p", str(home), "-e", "stderr", "-c", "nginx.conf"], minio):
            stack.callback(stack.enter_context(subprocess.Popen(command, cwd=home)).kill)
        for _ in range(300):
            try:
                urllib.request.urlopen(f"http://127.0.0.1:{s3}/minio/health/cluster")
                break
            except OSError:
                time.sleep(0.1)
        yield


def count_requests(bench: Bench, label: str, *arguments: str) -> None:
    log = bench.scratch / "requests.log"
    log.write_text("")
    bench.run([[*bench.command, *arguments], ["wc"]])
    rows = [line.split() for line in log.read_text().splitlines()]
    ranges = " ".join(row[1].removeprefix("bytes=") for row in rows)
    print(f"  {label}: {len(rows)} requests, {sum(int(row[0]) for row in rows)} bytes: {ranges}")


def reading(bench: Bench, tree: Path, ports: tuple[int, int]) -> None:
    def extract(url: str, delay: float) -> Cost:
        Gate.delay = delay
        return bench.extract(url)

    with servers(bench.scratch, *ports):
        bench.create("a.wpk", tree)
        bench.warpack("join", "s3://bucket/a.wpk", "a.wpk")
        print(f"  the archive has {bench.size('a.wpk')} bytes")
        web = f"http://127.0.0.1:{ports[0]}"
        bench.command = ["env", f"AWS_ENDPOINT_URL={web}", *bench.command]
        small = sorted(path for path in tree.rglob("*") if path.is_file() and 0 < path.stat().st_size < 20_000)
        for path in small[:: len(small) // 4 + 1]:
            count_requests(bench, f"cat {path.name}", "cat", f"{web}/a.wpk", str(path.relative_to(tree)))
        count_requests(bench, "list", "list", f"{web}/a.wpk")
        bench.race("extract by HTTP, over a file", lambda: bench.extract("a.wpk"), lambda: extract(f"{web}/a.wpk", 0))
        for url in (f"{web}/a.wpk", "s3://bucket/a.wpk"):
            bench.race(f"extract {url} with 50 ms", partial(extract, url, 0), partial(extract, url, 0.05))


def uploading(bench: Bench, gigabytes: int, ports: tuple[int, int]) -> None:
    source = [sys.executable, "-c", STREAM.format(10 * gigabytes)]
    with servers(bench.scratch, *ports):
        for target in ("a.wpk", "s3://bucket/a.wpk"):
            cost = bench.run([source, [*bench.command, "create", target, "-", "--stdin-name", "stream"]])
            print(f"  to {target}: {cost.peak_bytes >> 20} MiB with the stream's source, {cost.wall_seconds:.1f} s")
            bench.warpack("verify", target)
            (bench.scratch / target).unlink(missing_ok=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", type=lambda text: Path(text).resolve())
    parser.add_argument("--upload", type=int, metavar="GB", help="only upload a stream; --scratch must hold it")
    add_arguments(parser)
    options, ports = parser.parse_args(), (free_port(), free_port())
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(MINIO_UPDATE="off", MINIO_BROWSER="off", MINIO_ROOT_USER=KEY, MINIO_ROOT_PASSWORD=KEY)
    os.environ.update(AWS_ACCESS_KEY_ID=KEY, AWS_SECRET_ACCESS_KEY=KEY, NO_PROXY="127.0.0.1", no_proxy="127.0.0.1")
    os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{ports[1]}"
    if options.upload:
        measure(options, f"a stream of {options.upload} GB", uploading, options.upload, ports)
    else:
        measure(options, f"reading {options.tree.name}", reading, options.tree, ports)


if __name__ == "__main__":
    main()
