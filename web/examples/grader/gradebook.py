"""The page: a card for each submission, and a button that grades them."""

import tomllib
from pathlib import Path
from typing import Any

from grading import grade
from js import document
from pyodide.ffi import create_proxy

import offmain

exercise = tomllib.loads(Path("exercise.toml").read_text())
pool = offmain.Pool()
button = document.querySelector("#grade")


def add_card(name: str, source: str) -> Any:
    card = document.querySelector("#submission").content.firstElementChild.cloneNode(True)
    card.querySelector("h2").textContent = name
    card.querySelector("textarea").value = source
    card.querySelector("textarea").addEventListener("input", create_proxy(lambda _event: show(card, "")))
    card.querySelector(".input").textContent = exercise["input"]
    card.querySelector(".expected").textContent = exercise["output"]
    document.querySelector("#submissions").append(card)
    return card


def show(card: Any, verdict: str, output: str = "", style: str = "") -> None:
    card.querySelector("output").textContent = verdict
    card.querySelector("output").className = style
    card.querySelector("pre").textContent = output
    card.querySelector(".case").hidden = style != "failed"


async def grade_all(_event: object) -> None:
    button.disabled = True
    try:
        for card in cards:
            show(card, "Waiting")
        # One at a time, so that no submission spends its seconds waiting for another's core.
        for card in cards:
            show(card, "Running…")
            source = card.querySelector("textarea").value
            result = await grade(pool, source, exercise["input"], exercise["output"])
            if card.querySelector("textarea").value == source:  # It may have been edited meanwhile.
                show(card, result.verdict, result.output, "passed" if result.passed else "failed")
    finally:
        button.disabled = False


cards = [add_card(name, source) for name, source in exercise["submissions"].items()]
document.querySelector("#question").textContent = exercise["question"]
button.addEventListener("click", create_proxy(grade_all))
button.disabled = False
