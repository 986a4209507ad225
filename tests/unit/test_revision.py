"""The revision of the control tables that the code expects."""

from importlib.resources import files

from alembic.script import ScriptDirectory

from starfeed.control.stored import REVISION


def test_the_revision_is_alembics_head():
    assert ScriptDirectory(str(files("starfeed.migrations"))).get_heads() == [REVISION]
