"""A message that the broker delivered out of turn loads only if its place makes no difference.

its record      the key's log has           the message
any             nothing                     loads
timed at 5      records timed at 3 and 7    loads
timed at 5      one at 5, or one untimed    is rejected
untimed         anything                    is rejected
"""

from starfeed.control.batch import Batch
from starfeed.control.log import first_rivalled
from starfeed.errors import RejectionError
from starfeed.model.records import Decoded, Reading


async def unless_overtaken(batch: Batch, decoded: Decoded) -> Decoded:
    if type(decoded) is not Reading or not (found := await first_rivalled(batch, decoded.records)):
        return decoded
    return RejectionError(
        "out_of_order",
        f"{batch.star.tables[found.table].name} {found.business_key[:80]}: a RabbitMQ node that "
        "came back held this message up, so a newer one may have overtaken it, and their times "
        "don't tell; replay it if `history` shows none, and otherwise have the producer resend",
    )
