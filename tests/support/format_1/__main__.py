"""Makes warehouse.sql again: `python -m tests.support.format_1 PATH-TO-THE-STARFEED-OF-0.1`."""

import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from starfeed.sandbox.servers import private_servers
from tests.support.format_1 import story
from tests.support.harness import Commands, hour
from tests.support.translation import message

with private_servers() as servers, TemporaryDirectory() as folder:
    setup = Commands(Path(folder), database_url=servers.postgres.url, amqp_url=servers.rabbitmq.url)
    setup.use_model(story.OLD_MODEL)

    def release(*arguments, text=None, code=0):
        command = [sys.argv[1], *map(str, arguments)]
        done = subprocess.run(command, env=setup.environment, input=text, text=True, check=False)
        assert done.returncode == code

    release("migrate")
    setup.publish(
        *story.TO_ERASE, *story.READINGS, *story.PLACES, timestamp=int(hour(0).timestamp())
    )
    for number, (event, time) in enumerate(story.BEFORE):
        queue, body = message(event)
        body = f"<{body}" if number in story.REJECTED else body
        setup.publish((queue, body), timestamp=int(time.timestamp()))
    release("run", "--drain", "--batch-size", 20)
    release("erase", "customer", story.ERASED)
    release("load", "customer", "--file", "-", *story.EXTRACT_OPTIONS, text=story.EXTRACT, code=1)
    release("load", "order_line", "--file", "-", "--at", hour(2).isoformat(), text=story.ORDERS)
    release("verify")
    options = ["--no-owner", "--no-privileges", "--rows-per-insert=1000", "-n", "dw", "-n", "etl"]
    dump = subprocess.check_output(
        [servers.postgres.programs / "pg_dump", *options, servers.postgres.url], text=True
    )
# Less comments, psql's own commands, and settings that older servers lack.
kept = re.sub(r"^(--|\\|SET |SELECT pg_catalog.set_config).*\n|^\n", "", dump, flags=re.MULTILINE)
Path(__file__).with_name("warehouse.sql").write_text(kept)
