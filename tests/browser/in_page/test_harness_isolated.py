import js

HOSTING = "isolated"


async def test_the_page_has_shared_memory() -> None:
    assert js.crossOriginIsolated
    assert js.SharedArrayBuffer.new(8).byteLength == 8
