"""The checks that need promtool on the path: pytest tests/system/promtool_checks.py

conda-forge's Prometheus comes without it, so `make test` doesn't collect this file.
"""

import subprocess

from tests.support.harness import eventually
from tests.support.prometheus import CONFIGURATION


def promtool(*arguments, input=None):
    command = ["promtool", *arguments]
    done = subprocess.run(command, cwd=CONFIGURATION, input=input, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


async def test_a_workers_metrics_follow_the_naming_rules(starfeed):
    worker = starfeed.start()
    await eventually(worker.is_ready)
    metrics = worker.get("/metrics")[1]
    assert "starfeed_messages_total" in metrics
    promtool("check", "metrics", input=metrics)


def test_the_configuration_is_valid():
    promtool("check", "config", "prometheus.yml")


def test_the_alert_rules_pass_their_unit_tests():
    promtool("test", "rules", "alerts_test.yml")
