// A hand-written worker for bulk data: it pickles values and transfers the bytes.

import { loadPyodide } from "/pyodide/pyodide.mjs";

const pyodide = await loadPyodide();
await pyodide.loadPackage(new URL(location.href).searchParams.getAll("wheel"), { messageCallback() {} });
const serve = pyodide.runPython(`
import pickle
from pyodide.ffi import to_js

def increment_value(value):
    return value + 1

def summarize(text):
    words = text.split()
    return max(words, key=len), len(words)

def clamp(value):
    return 0.0 if value < 0 else min(value, 1.0)

TASKS = {
    "same": lambda value: value,
    "increment_all": lambda values: [increment_value(item) for item in values],
    "summarize_all": lambda texts: [summarize(item) for item in texts],
    "clamp_all": lambda values: [clamp(item) for item in values],
}

def serve(request):
    name, value = pickle.loads(request.to_bytes())
    return to_js(pickle.dumps(TASKS[name](value), 5))

serve
`);

const streamSquares = pyodide.runPython(`
from js import postMessage

def stream_squares(count):
    for number in range(count):
        postMessage(number * number)

stream_squares
`);

addEventListener("message", ({ data }) => {
  if (typeof data === "number") return streamSquares(data);
  const reply = serve(data);
  postMessage(reply, [reply.buffer]);
});
postMessage("ready");
