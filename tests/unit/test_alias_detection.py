"""A call's arguments are pickled a second time only if they share an object with its function's globals."""

from unittest import mock

import pytest

from offmain._serialization.call_pickler import CallPickler
from offmain._serialization.encoder import Encoder


@pytest.mark.parametrize("item_count", [100, 100_000], ids=["small", "large"])
@pytest.mark.parametrize("has_alias", [False, True])
def test_arguments_are_rewritten_only_for_an_alias(item_count, has_alias):
    namespace = {"TABLE": [1, 2]}
    function = eval("lambda items: TABLE", namespace)
    items = [*range(item_count), namespace["TABLE"] if has_alias else [1, 2]]
    with mock.patch.object(CallPickler, "rewrite_with_links") as rewrite_with_links:
        Encoder(frozenset()).encode_call(function, (items,), {})
    assert rewrite_with_links.called == has_alias
