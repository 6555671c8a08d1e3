// Reports each call from Python into JavaScript that can have an effect outside the worker.

/** Imports of Pyodide's WebAssembly module. Clocks, signal polls and the in-memory files are not effects. */
const EFFECT_IMPORTS = [
  "JsvFunction_CallBound",
  "JsvFunction_Call_OneArg",
  "JsvFunction_Construct",
  "JsvObject_CallMethod",
  "JsvObject_CallMethod_NoArgs",
  "JsvObject_CallMethod_OneArg",
  "JsvObject_CallMethod_TwoArgs",
  "JsProxy_SetAttr_js",
  "JsProxy_DelAttr_js",
  "JsObjMap_ass_subscript_js",
  "JsvArray_Set",
  "JsvBuffer_assignFromPtr",
  "__syscall_connect",
  "__syscall_sendmsg",
  "__syscall_sendto",
];

export const effectHooks = {
  /** False if this Pyodide lacks one of EFFECT_IMPORTS, so that effects can go unreported. */
  isComplete: false,
  beforeEffect() {},
};

/**
 * Makes each of EFFECT_IMPORTS call `effectHooks.beforeEffect` first.
 * @param {any} imports The import object of Pyodide's WebAssembly module, before instantiation.
 */
export function installEffectHooks({ env }) {
  const names = EFFECT_IMPORTS.filter((name) => typeof env?.[name] === "function");
  effectHooks.isComplete = names.length === EFFECT_IMPORTS.length;
  for (const name of names) {
    const original = env[name];
    /** @param {unknown[]} args */
    const wrapper = (...args) => {
      effectHooks.beforeEffect();
      return original(...args);
    };
    env[name] = Object.assign(wrapper, original); // Emscripten's dynamic linker reads `sig`.
  }
}
