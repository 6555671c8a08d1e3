// Must compile against the packed npm package. Each line after `@ts-expect-error` must not.

import {
  type Actor,
  createPool,
  type Kwargs,
  kwargs,
  OffmainError,
  type Pool,
  type Shared,
  type Stream,
} from "offmain";
import offmain from "offmain/vite";

declare module "offmain" {
  interface CustomErrorCodes {
    BUSY: true;
  }
}

interface Index {
  add(text: string): number;
  find(query: string, keywords?: Kwargs<{ limit?: number }>): Generator<string>;
}

interface Modules {
  tasks: {
    search(query: string, keywords?: Kwargs<{ limit?: number }>): string[];
    scale(value: number, keywords: Kwargs<{ factor: number }>): number;
    add(left: number, right: number): number;
    square(value: number): number;
    pad(text: string, width?: number): string;
    total(values: number[]): number;
    get_version(): string;
    count(limit: number): Generator<number>;
    visit(options: { rows: number[]; on_row: (row: number) => boolean }): null;
    Index: new (language: string) => Index;
  };
  doctool: { api: { render(source: string): Promise<Uint8Array> } };
}

type IsEqual<Left, Right> =
  (<Probe>() => Probe extends Left ? 1 : 2) extends <Probe>() => Probe extends Right ? 1 : 2 ? true : false;
declare function expectType<Expected>(): <Actual>(
  value: Actual,
  ...mismatch: IsEqual<Actual, Expected> extends true ? [] : [never]
) => void;
declare const signal: AbortSignal | undefined;

await using pool = await createPool<Modules>({
  modules: ["tasks.py"],
  imports: ["doctool.api"],
  files: { "data/words.txt": new URL("https://example.com/words.txt") },
  initializer: { kind: "tasks.pad", args: ["a"] },
  signal,
  workers: undefined,
  onLoadProgress: ({ stage }) => stage === "ready",
});
expectType<Pool<Modules>>()(pool);

expectType<string[]>()(await pool.run({ kind: "tasks.search", args: ["a"], kwargs: { limit: 1 }, signal }));
expectType<string[]>()(await pool.run({ kind: "tasks.search", payload: "a", timeoutMs: undefined }));
expectType<number>()(await pool.run({ kind: "tasks.scale", args: [1], kwargs: { factor: 2 } }));
expectType<string>()(await pool.run({ kind: "tasks.get_version" }));
expectType<string>()(await pool.run({ kind: "tasks.pad", args: ["a", 2] }));
expectType<Uint8Array>()(await pool.run({ kind: "doctool.api.render", args: ["a"] }));
expectType<Uint8Array>()(await pool.modules.doctool.api.render("a"));
expectType<string[]>()(await pool.options({ signal }).modules.tasks.search("a", kwargs({ limit: 1 })));
expectType<Stream<number>>()(pool.modules.tasks.count(3));
expectType<Stream<number>>()(pool.lane("slow", { rate: 1 }).stream({ kind: "tasks.count", args: [3] }));
expectType<number[]>()(await pool.map({ kind: "tasks.square", items: new Set([1]) }));
expectType<number[]>()(await pool.map({ kind: "tasks.add", items: [[1, 2]], spread: true }));
expectType<(number | OffmainError)[]>()(
  await pool.map({ kind: "tasks.square", items: [1], returnExceptions: true }),
);
for await (const square of pool.map({ kind: "tasks.square", items: [1] })) expectType<number>()(square);
expectType<number>()(await pool.coalesce({ kind: "tasks.total", windowMs: 5 }).add(1));

using rows = pool.share([1, 2]);
expectType<number>()(await pool.modules.tasks.total(rows));
await pool.modules.tasks.visit({ rows, on_row: (row) => row > 1 });
expectType<Shared<string[]>>()(await pool.shareResult({ kind: "tasks.search", args: ["a"] }));

await using index = await pool.actor({ kind: "tasks.Index", args: ["en"] });
expectType<Actor<Index>>()(index);
expectType<number>()(await index.add("text"));
expectType<Stream<string>>()(index.options({ supersedesKey: "find" }).find("a", kwargs({ limit: 1 })));

await using python = await pool.console({ onInput: async () => null });
expectType<string | null>()(await python.run("1", { filename: "main.py", signal }));

const untyped = await createPool({ modules: ["tasks.py"], initializer: { kind: "any.name" } });
expectType<string[]>()(await untyped.run<string[]>({ kind: "any.name", payload: 1 }));
await untyped.modules.any.name(1);

export function isRetryable(error: unknown): boolean {
  if (!(error instanceof OffmainError)) return false;
  // @ts-expect-error
  if (error.code === "QUEUE_FUL") return true;
  return error.code === "QUEUE_FULL" || error.code === "BUSY";
}

offmain({ sourceDirectory: "python", requirements: ["numpy"], pyodideDirectory: undefined });

// @ts-expect-error
expectType<string>()(await pool.modules.tasks.square(1));
// @ts-expect-error
pool.run({ kind: "tasks.serch", args: ["a"] });
// @ts-expect-error
pool.run({ kind: "tasks.search", args: [1] });
// @ts-expect-error
pool.run({ kind: "tasks.search" });
// @ts-expect-error
pool.run({ kind: "tasks.search", args: ["a"], kwargs: { limt: 1 } });
// @ts-expect-error
pool.run({ kind: "tasks.search", args: ["a"], timeout: 1 });
// @ts-expect-error
pool.run({ kind: "tasks.scale", args: [1] });
// @ts-expect-error
pool.run({ kind: "tasks.add", payload: 1 });
// @ts-expect-error
pool.run({ kind: "tasks.Index", args: ["en"] });
// @ts-expect-error
pool.stream({ kind: "tasks.square", args: [1] });
// @ts-expect-error
pool.map({ kind: "tasks.square", items: ["a"] });
// @ts-expect-error
pool.modules.tasks.total(pool.share("a"));
// @ts-expect-error
pool.modules.tasks.serch("a");
// @ts-expect-error
index.add(1);
// @ts-expect-error
createPool<Modules>({ modules: ["tasks.py"], initializer: { kind: "tasks.square", args: ["a"] } });
// @ts-expect-error
offmain({ sourceDirectory: 1 });
