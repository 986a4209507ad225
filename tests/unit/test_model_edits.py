"""Edits to the built-in model: the keys for mending, and which edits call for `reprocess`."""

from datetime import timedelta

import pytest

from starfeed.errors import ConfigError
from starfeed.model.load import builtin_text, parse_model, stored_model
from starfeed.schema.rereading import stale_queues


def _with(old, new):
    assert old in builtin_text()
    return parse_model(builtin_text().replace(old, new, 1))


@pytest.mark.parametrize(
    ("text", "span"),
    [
        ('"30d"', timedelta(days=30)),
        ('"2 years"', timedelta(days=732)),
        ('"forever"', None),
        ("0", timedelta(0)),
    ],
)
def test_keep_messages_is_a_span_for_ever_or_nothing(text, span):
    star = _with("[warehouse]", f"[queues.order]\nkeep_messages = {text}\n[warehouse]")
    for each in (star, stored_model(star.file.stored())):
        assert (each.retention("order"), each.retention("product")) == (span, timedelta(days=90))


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("[warehouse]", "[warehouse]\nkeep_messages = 90", 'such as "90d", or "forever", or 0'),
        ("[warehouse]", '[warehouse]\nkeep_messages = "always"', "warehouse.keep_messages"),
        ("status = {}", 'status = { personal = "custmer" }', "did you mean 'customer'"),
        ('order_id = { from = "id"', 'order_id = { personal = "customer"', "can't be personal"),
        ("city = { scd = 2", 'city = { personal = "customer"', "personal is for a fact"),
    ],
)
def test_a_key_that_cannot_work_is_refused(old, new, complaint):
    with pytest.raises(ConfigError, match=complaint):
        _with(old, new)


@pytest.mark.parametrize(
    ("old", "new", "queues"),
    [
        ("city = { scd = 2 }", "city = { scd = 1 }", []),
        ("city = { scd = 2 }", "", []),
        ("city = { scd = 2 }", 'town = { was = "city", from = "city" }', []),
        ("city = { scd = 2 }", 'town = { was = "city" }', ["customer"]),
        ("status = {}", "status = {}\nchannel = {}", ["order"]),
        ('record = "product"', 'record = "product"\nwhere = { a = 1 }', ["product"]),
        ("[warehouse]", '[queues.order]\nnull = "/"\n[warehouse]', ["order"]),
        ('timezone = "UTC"', 'timezone = "Asia/Tokyo"', ["customer", "product", "order"]),
    ],
)
def test_a_change_calls_for_reprocess_if_it_may_change_a_record(old, new, queues):
    star = _with(old, new)
    assert stale_queues(parse_model(builtin_text()), star, set(star.tables)) == queues
