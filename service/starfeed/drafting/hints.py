"""What a name suggests, in English or in SAP's IDocs. Each is matched in snake case."""

import re
from collections.abc import Callable

from starfeed.drafting.names import snake

KEY_ENDINGS = ("id", "code", "number", "no", "nr", "num", "key", "sku", "uuid", "guid", "isbn")


def _hint(pattern: str) -> Callable[[str], bool]:
    search = re.compile(pattern).search
    return lambda name: search(snake(name)) is not None


# Of elements.
is_payload = _hint(
    r"^(data|payload|body|after|object|record|row|result|value|content|detail|idoc)s?$"
)
is_packaging = _hint(r"^(source|schema|before|meta|metadata|links|control|edi_dc\d*)$")
is_header = _hint(r"(^|_)(head|header)$")
is_line = _hint(r"(line|item|detail|position|entry|entrie|product|row)s?$")
is_extra = _hint(r"tax|discount|shipping|allowance|fee|coupon")
is_event = _hint(
    r"(order|invoice|sale|trade|payment|transaction|shipment|delivery|reading|receipt|"
    r"booking|purchase|refund|return|quote|claim|visit|charge|transfer|movement)(_?[a-z]+ed)?$"
)
is_thing = _hint(
    r"(customer|client|user|account|product|article|supplier|vendor|employee|store|shop|"
    r"category|department|brand|company|person|contact|member|"
    r"location|warehouse|device|merchant)(_?[a-z]+ed)?$"
)

is_owned = _hint(r"(account|contact|device)$")

# Of values.
is_identifier = _hint(rf"(^|_)({'|'.join(KEY_ENDINGS)})$|nr$")
is_message_id = _hint(
    r"^(message|msg|event|batch|request|correlation|trace|export|file|tx|schema|version)_?id$"
)
is_code = _hint(r"zip|postal|phone|fax|mobile|ean$|gtin|upc|isbn|iban|sku|code$|version")
is_quantity = _hint(r"quantity|qty|^menge$")
is_measure = _hint(r"total|amount|revenue|quantity|qty")
is_decimal = _hint(
    r"total|amount|price|cost|tax$|discount|rate$|weight|balance|percent|quantity|qty|^menge$|^netwr$"
)
is_time = _hint(r"dat(e|um)?$|date_|time|(^|_)(at|on|ts|dob|day)(_|$)|created|updated|modified")
is_change_time = _hint(
    r"updated|(^|_|last)update|occur|modif|chang|edited|exported|"
    r"timestamp|(^|_)ts(_|$)|^(at|time|sent)$"
)
is_own_time = _hint(r"order|issue|placed|sold|created|occur|^date$|^time$")
is_other_time = _hint(r"birth|dob|expir|due|until|valid|cancel|closed|end(_|$)")
is_deleted = _hint(r"^(is_?)?(deleted|removed)$")
is_role = _hint(r"(^|_)(type|kind|role|qualifier|qualf|parvw|iddat|use|purpose|name|key)(_code)?$")
