"""A private Prometheus that scrapes workers and evaluates the shipped alert rules."""

import json
import signal
from urllib.parse import urlencode, urlsplit
from urllib.request import ProxyHandler, build_opener

from starfeed.sandbox.install import install
from starfeed.sandbox.process import HOST, Server
from tests.support.checkout import ROOT

CONFIGURATION = ROOT / "deploy/prometheus"


class Prometheus(Server):
    name = "Prometheus"
    stop_signal = signal.SIGTERM
    kill_signal = signal.SIGKILL

    def __init__(self, workers):
        self._program = install("prometheus", ["prometheus 2.34.*"]) / "bin/prometheus"
        super().__init__()
        self._targets = [urlsplit(each.events("started")[0]["metrics"]).netloc for each in workers]

    def launch(self):
        settings = {
            "global": {"scrape_interval": "250ms", "evaluation_interval": "500ms"},
            "rule_files": [str(CONFIGURATION / "alerts.yml")],
            "scrape_configs": [
                {"job_name": "starfeed", "static_configs": [{"targets": self._targets}]}
            ],
        }
        self.write("prometheus.yml", json.dumps(settings))
        self._spawn([self._program, f"--web.listen-address={HOST}:{self.port}"])

    def is_ready(self):
        return "Server is ready" in self.log.read_text()

    def get(self, path, **parameters):
        url = f"http://{HOST}:{self.port}/api/v1/{path}?{urlencode(parameters)}"
        with build_opener(ProxyHandler({})).open(url, timeout=10) as response:
            return json.load(response)["data"]

    def values(self, query):
        return [float(each["value"][1]) for each in self.get("query", query=query)["result"]]

    def rules(self):
        return [rule for group in self.get("rules")["groups"] for rule in group["rules"]]
