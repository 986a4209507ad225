"""Whatever the path and the document, the reader finds what XPath finds."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree

from starfeed.errors import RejectionError
from starfeed.model.templates import parse_from
from tests.support.reading import ABSENT
from tests.unit.test_reading import one

NAMES = st.sampled_from("ab")
TEXTS = st.sampled_from("xy")
ATTRIBUTES = st.sampled_from(["", " k='x'", " k='y'"])
LEAVES = st.builds("<v{}>{}</v>".format, ATTRIBUTES, TEXTS)
TREES = st.recursive(
    LEAVES,
    lambda inner: st.builds(
        "<{0}{1}>{2}</{0}>".format, NAMES, ATTRIBUTES, st.lists(inner, max_size=3).map("".join)
    ),
    max_leaves=8,
)
BODIES = st.lists(TREES, max_size=3).map("".join)
SLASHES = st.sampled_from(["/", "/", "//"])
TESTS = st.sampled_from(["", "", "[@k='x']", "[v='x']", "[@k='x'][v='y']"])
STEPS = st.lists(st.builds("{}{}{}".format, SLASHES, NAMES, TESTS), max_size=2).map("".join)
PATHS = st.builds(".{}{}v".format, STEPS, SLASHES)


@settings(max_examples=300)
@given(BODIES, PATHS)
def test_matches_are_xpaths_in_document_order(inner, path):
    body = f"<c id='1'>{inner}</c>"
    texts = [each.text for each in etree.fromstring(body).xpath(path)]
    joined = one(body, f'v = {{ from = "{path}", many = "join" }}').values.get("v", ABSENT)
    assert joined == (", ".join(texts) or ABSENT)
    if len(set(texts)) > 1:
        with pytest.raises(RejectionError):
            one(body, f'v.from = "{path}"')
    else:
        assert one(body, f'v.from = "{path}"').values.get("v", ABSENT) == [*texts, ABSENT][0]


@settings(max_examples=500)
@given(st.text("ab./@[]='|{}?$: ", max_size=14))
def test_any_text_is_a_from_or_is_refused_in_words(text):
    try:
        paths = parse_from(text).paths
    except ValueError as error:
        assert "is not" in str(error)
    else:
        assert all(parse_from(path.text) == path for path in paths)
