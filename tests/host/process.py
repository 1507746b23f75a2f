"""A real `turnlog serve`, and a client of it."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx2

TOKEN = "the-token-of-the-tests"
TURNLOG = str(Path(sys.executable).with_name("turnlog"))


@contextmanager
def served(home, log, *words, port=0):
    with (
        log.open("a") as errors,
        subprocess.Popen(
            [TURNLOG, "serve", "--port", str(port), "--home", home, *map(str, words)],
            stdout=subprocess.PIPE,
            stderr=errors,
            env={**os.environ, "TURNLOG_TOKEN": TOKEN},
            text=True,
        ) as process,
    ):
        try:
            url = process.stdout.readline().strip()
            assert url, log.read_text()
            link, headers = f"{url}/#token={TOKEN}", {"authorization": f"Bearer {TOKEN}"}
            with httpx2.Client(base_url=url, headers=headers, timeout=30) as http:
                yield SimpleNamespace(
                    url=url, link=link, token=TOKEN, http=http, process=process, log=log
                )
        finally:
            process.kill()
