"""How tests run `load` in this process."""

import pytest

from starfeed.control.rejects import Selection
from starfeed.operations.backfill.job import Job, run_job
from starfeed.operations.replay import replay
from starfeed.operations.verify.rules import verify
from starfeed.settings import Settings


@pytest.fixture(name="load")
async def load_fixture(warehouse, tmp_path):
    """Runs a job, with `text` as its file. Whatever a test loads, `verify` must pass after it."""

    async def run(tables, text=None, batch_size=2000, **options):
        if text is not None:
            options["file"] = tmp_path / "extract"
            options["file"].write_bytes(text.encode() if isinstance(text, str) else text)
        settings = Settings(database_url=warehouse.url, batch_size=batch_size)
        job = Job(tables.split(), **options)
        return await run_job(warehouse.connection, warehouse.star, settings, job, lambda *_: None)

    yield run
    assert not (await verify(warehouse.connection, warehouse.star)).findings


def counts(summary, table="dim_customer"):
    return dict(+summary.counts[table])


async def replayed(warehouse, *ids, corrected=None):
    """Why rejects failed again, and None for each that loaded."""
    body = corrected.encode() if isinstance(corrected, str) else corrected
    reasons = []
    async for outcome in replay(
        warehouse.connection, warehouse.star, Settings(), Selection(ids), body
    ):
        reasons += [reject.reason for reject in outcome.rejects]
        reasons += [None] * (outcome.batch.messages - len(outcome.rejects))
    return reasons


async def stored(warehouse, *tables):
    """Every row, with the transaction that last wrote it."""
    return [
        await warehouse.rows(f"SELECT t::text, xmin::text FROM {table} AS t ORDER BY 1")
        for table in tables
    ]
