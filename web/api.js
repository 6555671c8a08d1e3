// The JavaScript API, and the entry point of the npm package. Importing it has no side effect.

export { kwargs } from "./api/arguments.js";
export { createPool } from "./api/create-pool.js";
export { OffmainError } from "./api/errors.js";
