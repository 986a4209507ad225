"""Loads and mends beside the workers: each command is killed midway, and run again."""

import asyncio
import subprocess
import sys
from collections import Counter
from itertools import count

import asyncpg

from starfeed.model.load import builtin_text
from tests.chaos.traffic import EVENTS, MEMBERS, Post
from tests.chaos.waiting import PATIENCE_SECONDS, wait_for
from tests.support.harness import hour
from tests.support.reference import Change
from tests.support.translation import message

WRONG_MODEL = builtin_text().replace("city = { scd = 2", 'city = { from = "town"')
PAST, ERASED, SECRET = 9_000_000, 8_000_000, "Secret"
_NAME = "chaos mending"
# It has committed a part of its work, or for `erase`, which is one transaction, has begun it.
_IS_MIDWAY = f"""
    SELECT EXISTS (SELECT FROM etl.batch JOIN etl.batch_table USING (batch_id)
                   WHERE source = $1 AND batch_id > $2)
        OR $1 = 'erase' AND EXISTS (SELECT FROM pg_stat_activity
                   WHERE application_name = '{_NAME}' AND backend_xid IS NOT NULL)"""


def _post(kind, change):
    return Post(kind, *message(change), change)


def past():
    """To be loaded under the wrong model, so that `reprocess` has work to do."""
    return [
        _post("past", Change("customer", PAST + 100 * number, hour(at), {"city": city}))
        for at, city in enumerate("ABA")
        for number in range(1500)
    ]


class Mendings:
    def __init__(self, starfeed, database_url, publisher):
        self._starfeed, self._url, self._publisher = starfeed, database_url, publisher
        self._serials = count(1)
        self.retracted = set()  # the bodies that the reference must not count
        self.loaded = []  # the posts that it must count, though they were never published
        self.cut_short = Counter()

    def load(self):
        """Late changes of members that other traffic has, and of enough others for many batches."""
        serial = next(self._serials)
        members = [*range(1, MEMBERS + 1), *range(PAST, PAST + 100 * 400, 100)]
        changes = [
            Change("customer", member, hour(at + serial / 100), {"city": f"Loaded{serial}"})
            for at in (0.25, EVENTS / 3)
            for member in members
        ]
        rows = [f"{each.member},{each.time.isoformat()},Loaded{serial}\n" for each in changes]
        (file := self._starfeed.folder / "extract.csv").write_text(
            "id,updatedat,city\n" + "".join(rows)
        )
        self._twice("load", "customer", "--file", file, "--batch-size", 100)
        self.loaded += [_post("loaded", each) for each in changes]

    def reprocess(self):
        self._twice("reprocess")

    def retract(self):
        self.retracted.update(self._retract()[1])

    def undo(self):
        self._twice("retract", "--undo", self._retract()[0])

    def _retract(self):
        """Of members that other traffic has, and of enough others to take several batches."""
        serial = next(self._serials)
        members = [*range(1, MEMBERS + 1), *range(PAST, PAST + 100 * 400, 100)]
        posts = [
            _post("bad hours", Change("customer", member, hour(at), {"city": f"Bad{serial}"}))
            for at in (0.5 + serial / 100, EVENTS / 2 + serial / 100)
            for member in members
        ]
        self._publisher.send(posts)
        logged = "SELECT array_agg(message_number) FROM etl.change WHERE values ->> 'city' = $1"
        wait_for(lambda: len(self._ask(logged, f"Bad{serial}") or ()) == len(posts), "bad hours")
        flags = [f"--message={number}" for number in self._ask(logged, f"Bad{serial}")]
        return self._twice("retract", *flags)["retraction_id"], [post.body for post in posts]

    def erase(self):
        member = ERASED + 100 * next(self._serials)
        changes = (Change("customer", member, hour(n), {"city": f"{SECRET}{n}"}) for n in count())
        posts = (_post("erased", each)._replace(event=None) for each in changes)
        for _ in range(20):  # in many batches
            self._publisher.send([next(posts) for _ in range(10)])
        seen = "SELECT count(*) FROM dw.dim_customer WHERE customer_id = $1"
        wait_for(lambda: self._ask(seen, member), "the member")
        self._twice("erase", "customer", member)
        self._publisher.send([next(posts) for _ in range(50)])

    def _twice(self, *arguments):
        last = self._ask("SELECT max(batch_id) FROM etl.batch")
        command = [sys.executable, "-m", "starfeed", *map(str, arguments)]
        environment = self._starfeed.environment | {"PGAPPNAME": _NAME}
        with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
            try:
                asyncio.run(self._until_midway(process, arguments[0], last))
            finally:
                process.kill()
        assert process.returncode <= 0, f"`{arguments[0]}` failed"
        self.cut_short[arguments[0]] += process.returncode < 0
        return self._starfeed.json(*arguments)

    async def _until_midway(self, process, source, last):
        connection = await asyncpg.connect(self._url)
        async with asyncio.timeout(PATIENCE_SECONDS):
            while process.poll() is None and not await connection.fetchval(
                _IS_MIDWAY, source, last
            ):
                await asyncio.sleep(0.003)
        await connection.close()

    def _ask(self, sql, *arguments):
        async def ask():
            connection = await asyncpg.connect(self._url)
            try:
                return await connection.fetchval(sql, *arguments)
            finally:
                await connection.close()

        return asyncio.run(ask())
