"""Runs a real inference server on a free loopback port."""

import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from urllib.request import urlopen


@contextmanager
def serving(folder, *command):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        host, port = free.getsockname()
    with (log := folder / "log").open("w") as output:
        process = subprocess.Popen(
            [*map(str, command), "--host", host, "--port", str(port)], stdout=output, stderr=output
        )
    try:
        for _ in range(1200):
            assert process.poll() is None, log.read_text()
            with suppress(OSError), urlopen(f"http://{host}:{port}/health"):
                break
            time.sleep(0.1)
        yield f"http://{host}:{port}/v1"
    finally:
        process.kill()
        process.wait()
