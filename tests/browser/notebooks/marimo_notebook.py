import marimo

app = marimo.App()


@app.cell
async def _():
    import micropip

    await micropip.install(["offmain", "tqdm"])
    import offmain

    offmain.patch_all()
    return (offmain,)


@app.cell
def _():
    import marimo as mo

    factor = mo.ui.number(value=2, label="factor")
    mo.output.append(factor)
    return factor, mo


@app.cell
def _(factor, offmain):
    multiplier = factor.value

    def scale(value):
        return value * multiplier if offmain.in_worker() else None

    return (scale,)


@app.cell
async def _(mo, offmain, scale):
    async with offmain.Pool(1) as _pool:
        _results = await _pool.map(scale, [1, 2])
    mo.plain_text(f"offmain: {_results}")
    return


@app.cell
def _(mo, offmain, scale):
    import concurrent.futures
    import multiprocessing

    offmain.patch_all()
    with concurrent.futures.ProcessPoolExecutor(1) as _executor, multiprocessing.Pool(1) as _pool:
        _future = next(concurrent.futures.as_completed([_executor.submit(scale, 3)]))
        _results = [_future.result(), *_pool.map(scale, [4])]
    with multiprocessing.get_context("spawn").Pool(1) as _pool:
        _results.append(_pool.apply(scale, (5,)))
    mo.plain_text(f"standard pools: {_results}")
    return (multiprocessing,)


@app.cell
async def _(mo, multiprocessing, offmain):
    import traceback
    from pathlib import Path

    def _fail():
        raise LookupError(Path("notes.txt").read_text())

    Path("notes.txt").write_text("from a file")  # noqa: ASYNC240
    try:
        await offmain.to_worker(_fail)
    except LookupError as _error:
        _frame = traceback.extract_tb(_error.__traceback__)[-1]
        mo.output.append(mo.plain_text(f"error: {_error} at {_frame.line}"))
    try:
        multiprocessing.Process(target=print).start()
    except NotImplementedError as _error:
        mo.output.append(mo.plain_text(str(_error)))
    return


if __name__ == "__main__":
    app.run()
