"""A page as a headless browser has it: Chromium if there is one, or else conda-forge's Firefox."""

import json
import os
import shutil
import subprocess
import urllib.request

import lxml.html

from starfeed.sandbox.install import install
from starfeed.sandbox.process import HOST, free_port, is_listening
from tests.support.harness import eventually

CHROMIUM_FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {HOST}",
)
# The firefox package leaves out the libraries that a desktop would have.
FIREFOX_PACKAGES = ("firefox", "geckodriver", "gtk3", "alsa-lib", "dbus")


async def rendered(url, folder):
    """The document once the browser has loaded it, and has run whatever it would run."""
    if chromium := os.environ.get("STARFEED_TEST_BROWSER") or shutil.which("chromium"):
        return lxml.html.fromstring(_chromium(chromium, url, folder))
    return lxml.html.fromstring(await _firefox(url, folder))


def _chromium(program, url, folder):
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    command = [program, *CHROMIUM_FLAGS, *as_root, f"--user-data-dir={folder}", "--dump-dom", url]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return done.stdout


async def _firefox(url, folder):
    prefix, port = install("firefox", FIREFOX_PACKAGES), free_port()

    def ask(method, path, **body):
        data = json.dumps(body).encode() if body else None
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(
            f"http://{HOST}:{port}{path}", data, headers, method=method
        )
        with urllib.request.urlopen(request, timeout=60) as response:
            return json.load(response)["value"]

    options = {
        "binary": str(prefix / "bin" / "FirefoxApp" / "firefox"),
        "args": ["-headless"],
        "prefs": {"network.dns.disabled": True},
    }
    command = [prefix / "bin" / "geckodriver", "--host", HOST, f"--port={port}"]
    environment = {"HOME": str(folder), "PATH": os.defpath, "LD_LIBRARY_PATH": str(prefix / "lib")}
    with subprocess.Popen(command, env=environment) as driver:
        try:
            await eventually(lambda: is_listening(port))
            wanted = {"alwaysMatch": {"moz:firefoxOptions": options}}
            session = "/session/" + ask("POST", "/session", capabilities=wanted)["sessionId"]
            try:
                ask("POST", f"{session}/url", url=url)
                return ask("GET", f"{session}/source")
            finally:
                ask("DELETE", session)
        finally:
            driver.terminate()
