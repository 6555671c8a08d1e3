import { increment } from "./stock-increment.js";

addEventListener("message", (event) => postMessage(increment(event.data)));
postMessage("ready");
