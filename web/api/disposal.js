// The keys that `using` and `await using` look up. Where an engine lacks them, transpilers use these symbols.

export const DISPOSE = Symbol.dispose ?? Symbol.for("Symbol.dispose");
export const ASYNC_DISPOSE = Symbol.asyncDispose ?? Symbol.for("Symbol.asyncDispose");
