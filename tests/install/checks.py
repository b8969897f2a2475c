"""What must work however Waypost was installed."""

import json
import os
import re
import shlex
import shutil
import signal
from itertools import takewhile

from playwright.async_api import async_playwright, expect

from tests.studio.conftest import HOW_TO_INSTALL
from tests.studio.editing import node

_PATIENCE_MS = 60_000
_OUR_WARNING = re.compile(r"site-packages/waypost\w*/\S+: \w*DeprecationWarning.*")
_IMPORT_ALL = """
import importlib, pkgutil, waypost, waypost_broker
for package in waypost, waypost_broker:
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        if not module.name.endswith(("__main__", "_pytest_plugin")):
            importlib.import_module(module.name)
            print(module.name)
"""
_NOWHERE = "127.0.0.1:0"
NEEDS_EXTRA = {
    "embeddings": {"discovery": {"embedding_model": "."}},
    "kafka": {"kafka": {"bootstrap_servers": [_NOWHERE], "task_topic": "tasks"}},
    "redis": {"redis": {"url": f"redis://{_NOWHERE}"}},
    "s3": {
        "artifacts": {
            "s3": {
                "bucket": "b",
                "endpoint": f"http://{_NOWHERE}",
                "access_key_id": "a",
                "secret_access_key": "s",
            }
        }
    },
    "tracing": {"tracing": {"otlp_endpoint": f"http://{_NOWHERE}"}},
}


async def check_demo_and_editor(place):
    with place.start(place.bin / "waypost", "demo", "--keep", HOME=str(place.home)) as demo:
        try:
            printed = "".join(takewhile(lambda line: "Ctrl-C" not in line, demo.stdout))
            assert re.search(r"^(\d+) of \1 scenarios came out right", printed, re.M), printed
            url = re.search(r"Studio is at (\S+)", printed)[1]
            await _open_a_flow(url, *re.search(r"^ +author +(\w+) +(\w+)$", printed, re.M).groups())
            [log] = place.home.glob("waypost-*/data/broker.log")
            printed += log.read_text("utf-8")
            demo.terminate()
            printed += demo.stdout.read()
            assert demo.wait() == 0, printed
        finally:
            if demo.poll() is None:
                os.killpg(demo.pid, signal.SIGKILL)
    assert "Traceback" not in printed, printed
    assert not _OUR_WARNING.findall(printed)


async def _open_a_flow(url, name, password):
    chromium = shutil.which("chromium")
    assert chromium, HOW_TO_INSTALL
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        page = await browser.new_page(locale="en-US")
        page.set_default_timeout(_PATIENCE_MS)
        faults = []
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on(
            "response", lambda reply: "/studio/" in reply.url and not reply.ok and faults.append(reply.url)
        )
        await page.goto(f"{url}#/flows/maintenance")
        await page.get_by_label("User name").fill(name)
        await page.get_by_label("Password").fill(password)
        await page.keyboard.press("Enter")
        await expect(node(page, "vibration")).to_be_visible(timeout=_PATIENCE_MS)
        await browser.close()
    assert not faults


def check_every_module_imports(place):
    """Many are imported only on first use, so the demo does not reach them. It needs every extra."""
    printed = place.run(place.python, "-c", _IMPORT_ALL)
    assert "waypost_broker.kafka.export\n" in printed
    assert not _OUR_WARNING.findall(printed)


def serve_command(place, extra):
    (place.home / f"{extra}.yaml").write_text(json.dumps(NEEDS_EXTRA[extra]))
    ports = ["--port", "0", "--grpc-port", "0"]
    return [place.bin / "waypost", "serve", "--config", f"{extra}.yaml", "--data-dir", "数 据", *ports]


def follow_the_advice(place, extra):
    """Sees the broker refuse to start without the extra, and runs what it says. Gives its words."""
    printed = place.run(*serve_command(place, extra), status=1)
    refusal = printed.splitlines()[-1]
    assert f"needs the {extra} extra" in refusal and "Traceback" not in printed, printed
    command = refusal.partition("run: ")[2]
    words = shlex.split(command)
    assert not any(word.startswith("waypost") for word in words), "an index's waypost is another project"
    place.run("/bin/sh", "-c", command)
    return words
