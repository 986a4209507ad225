"""Format 1 had one number, `arrival`, for four things. Format 2 gives each its column.

arrival          was                                   arrival_kind  goes to
-2               an end or a return that a load infers 1
-1               a load's record                       2
0 to 2^48 - 1    a content's rank, on a shared queue   3             rank
2^48 and more    a message's time, in microseconds     4             message_time
"""

from alembic import op
from sqlalchemy import text

_FIRST_TIME = 2**48

KIND = f"""CASE WHEN arrival = -2 THEN 1 WHEN arrival = -1 THEN 2
                WHEN arrival < {_FIRST_TIME} THEN 3 ELSE 4 END"""
RANK = f"CASE WHEN arrival BETWEEN 0 AND {_FIRST_TIME - 1} THEN arrival END"
# In two parts, since an interval is multiplied as a float.
MESSAGE_TIME = f"""CASE WHEN arrival >= {_FIRST_TIME} THEN to_timestamp(arrival / 1000000)
                   + mod(arrival, 1000000) * interval '1 microsecond' END"""


def execute(sql: str) -> None:
    """As it is written: a colon in a name is no parameter."""
    op.execute(text(sql.replace(":", r"\:")))
