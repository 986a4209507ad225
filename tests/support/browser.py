"""A headless browser: conda-forge's Firefox, driven by WebDriver."""

import json
import os
import subprocess
import urllib.request
from contextlib import asynccontextmanager

import lxml.html

from starfeed.sandbox.install import install
from starfeed.sandbox.process import HOST, free_port, is_listening
from tests.support.harness import eventually

# The firefox package leaves out the libraries that a desktop would have.
PACKAGES = ("firefox", "geckodriver", "gtk3", "alsa-lib", "dbus")


class Browser:
    def __init__(self, url):
        self.url = url

    def ask(self, method, path, **body):
        data = json.dumps(body).encode() if body else None
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(self.url + path, data, headers, method=method)
        with urllib.request.urlopen(request, timeout=60) as response:
            return json.load(response)["value"]

    def open(self, url):
        """The document once the browser has loaded it, and has run whatever it would run."""
        self.ask("POST", "/url", url=url)
        return lxml.html.fromstring(self.ask("GET", "/source"))

    def evaluate(self, script):
        return self.ask("POST", "/execute/sync", script=script, args=[])


@asynccontextmanager
async def browsing(folder, width):
    prefix, port = install("firefox", PACKAGES), free_port()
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
            browser = Browser(f"http://{HOST}:{port}/session")
            wanted = {"alwaysMatch": {"moz:firefoxOptions": options}}
            browser.url += "/" + browser.ask("POST", "", capabilities=wanted)["sessionId"]
            try:
                # The first window can't be as narrow as a phone.
                browser.evaluate(f"open('about:blank', '', 'popup,width={width},height=800')")
                browser.ask("POST", "/window", handle=browser.ask("GET", "/window/handles")[-1])
                yield browser
            finally:
                browser.ask("DELETE", "")
        finally:
            driver.terminate()
