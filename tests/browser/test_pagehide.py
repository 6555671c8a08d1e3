"""`pagehide`, with and without the back/forward cache."""

import json

from harness.plain_browser import open_without_driver

APP = """
import time
import js, offmain
from pyodide.ffi import create_proxy

pool = offmain.Pool(1)
await pool.ready()
running, queued = pool.submit(time.sleep, 3), pool.submit(abs, -1)

def on_pagehide(event):
    errors = [type(future.exception()).__name__ for future in (running, queued) if future.done()]
    js.sessionStorage.setItem("left", f"{event.persisted} {errors} {sum(pool.stats().workers.values())}")

js.addEventListener("pagehide", create_proxy(on_pagehide))
js.isReady = True
"""
NAVIGATE_AWAY_AND_BACK = """
import asyncio, json
from pyodide.http import pyfetch

if not js.sessionStorage.getItem("left"):
    await asyncio.sleep(0.2)
    js.location.assign("away.html")
while not (left := js.sessionStorage.getItem("left")):
    await asyncio.sleep(0.05)
afterwards = f"{await queued} {await pool.run(abs, -2)} {pool.stats().restarts}"
await pyfetch("/report", method="POST", body=json.dumps([left, afterwards]))
"""
INDEX = '<!doctype html><script type="module" src="offmain/offmain.js" data-main="app.py"></script>'


def test_unloading_the_page_cancels_its_tasks(page, server):
    page.goto(
        server.publish(
            {
                "index.html": '<!doctype html><iframe src="inner.html"></iframe>',
                "inner.html": INDEX,
                "app.py": APP,
            }
        )
    )
    page.wait_for("Boolean(frames[0].isReady)")
    page.run("document.querySelector('iframe').src = 'about:blank'")
    assert page.wait_for("sessionStorage.getItem('left')").startswith("False ['PoolClosed', 'PoolClosed']")


def test_page_restored_from_the_cache_keeps_its_workers(server, engine):
    """No driver is attached, because each either disables the cache or detaches from the page."""
    away = "<!doctype html><script>setTimeout(() => history.back(), 500)</script>"
    site = server.publish({"index.html": INDEX, "app.py": APP + NAVIGATE_AWAY_AND_BACK, "away.html": away})
    with open_without_driver(engine, server.origin + site):
        assert json.loads(server.posts.get(timeout=60)) == ["True [] 1", "1 2 0"]
