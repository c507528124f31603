"""Bytes to text."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from healthlib.text import decode


@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\ufeff"), min_size=1),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_unicode_reads_as_it_was_written(text, encoding):
    assert decode(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["½", "“", "id\n1 €", "1,a\n" * 3_000_000 + "2,é"], ids=len)
def test_a_lone_sign_is_no_mojibake(text, encoding):
    assert (decode(text.encode(encoding)) == text) is True


def test_other_bytes_are_no_text():
    assert decode(b"a,\x81\x8d") is None
