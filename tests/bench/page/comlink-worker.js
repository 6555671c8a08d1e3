import { expose } from "/node_modules/comlink/dist/esm/comlink.mjs";
import { increment } from "./stock-increment.js";

expose({ increment: (value) => increment(value) });
postMessage("ready");
