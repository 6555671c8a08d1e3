"""Blob URLs as flags: the page revokes a URL, and a worker detects that with a synchronous request."""

from collections.abc import Iterable

from .ffi import Js, bridge, js


def create_url(*parts: Js) -> str:
    url: str = js.URL.createObjectURL(js.Blob.new(js.Array.of(*parts)))
    return url


def revoke_urls(urls: Iterable[str]) -> None:
    for url in urls:
        js.URL.revokeObjectURL(url)


def is_revoked(url: str) -> bool:
    request = js.XMLHttpRequest.new()
    try:
        request.open("GET", url, False)
        request.send()
    except bridge.JsException:
        return True
    return bool(request.status != 200)


def read_url(url: str) -> bytes:
    """Read a blob synchronously. Only a worker can do that."""
    request = js.XMLHttpRequest.new()
    request.open("GET", url, False)
    request.responseType = "arraybuffer"
    request.send()
    data: bytes = request.response.to_bytes()
    return data


def create_flag() -> list[str]:
    """Return the URLs of a flag that may be polled while `revoke_urls` sets it.

    WebKit never releases a URL that is revoked during a request for it, so polls alternate between two.
    """
    return [create_url(), create_url()]


def poll_flag(urls: list[str]) -> bool:
    urls.reverse()
    return is_revoked(urls[0])


def can_poll() -> bool:
    """Return False if the Content Security Policy forbids requests for blob URLs."""
    url = create_url()
    try:
        return not is_revoked(url)
    finally:
        revoke_urls([url])
