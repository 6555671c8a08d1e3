/// <reference lib="esnext.disposable" />

export type Priority = "user-blocking" | "normal" | "background";

export type Status =
  | "completed"
  | "failed"
  | "cancelled"
  | "superseded"
  | "dropped"
  | "rejected"
  | "expired"
  | "timed-out"
  | "lost";

/**
 * The codes that an app's tasks pass to `offmain.TaskFailed`. Add them by declaration merging:
 * `declare module "offmain" { interface CustomErrorCodes { BUSY: true } }`.
 */
// biome-ignore lint/suspicious/noEmptyInterface: only an interface can be merged
export interface CustomErrorCodes {}

export type ErrorCode =
  | "ABORTED"
  | "BOOT_FAILED"
  | "DEADLINE_EXCEEDED"
  | "DROPPED"
  | "PAYLOAD_TOO_LARGE"
  | "POOL_CLOSED"
  | "QUEUE_FULL"
  | "SERIALIZATION_FAILED"
  | "SUPERSEDED"
  | "TASK_FAILED"
  | "UNKNOWN_TASK_KIND"
  | "WORKER_LOST"
  | keyof CustomErrorCodes;

/** The failure of a task or a pool. An invalid option is a `TypeError` or a `RangeError` instead. */
export class OffmainError extends Error {
  /** `"AbortError"` if the task was aborted, superseded or dropped. */
  name: "OffmainError" | "AbortError";
  code: ErrorCode;
  /** Whether the same call may succeed if it is made again. */
  retryable: boolean;
  /** With `confirmCancel`: whether ending the task terminated its worker, whose state is then lost. */
  killed?: boolean;
  /** The type of the exception that the task raised. */
  pythonType?: string;
  traceback?: string;
}

/** The latest arguments of `offmain.progress`. */
export interface Progress {
  done: number;
  total?: number;
  message?: string;
}

export interface LoadProgress {
  /** Downloading Pyodide or the bundle's packages, then starting Python, then importing in a worker. */
  stage: "runtime" | "packages" | "interpreter" | "modules" | "ready";
  /** How much of the bundle has been downloaded, after decompression. */
  loadedBytes: number;
}

// Options

/** The options of one task, or the defaults of a pool. */
export interface TaskOptions {
  priority?: Priority | undefined;
  /** Measured from the call. */
  timeoutMs?: number | null | undefined;
  /** Measured from the start of the run. */
  runTimeoutMs?: number | null | undefined;
  /** How long the task may ignore a cancellation before its worker is replaced. */
  killAfterMs?: number | null | undefined;
  /** `true` interrupts the task at any line; `false` only at a checkpoint or an `await`. */
  interrupt?: boolean | "auto" | undefined;
  /** How often the task may run again after a lost worker or a retryable failure. */
  retries?: number | undefined;
  whenHidden?: "run" | "pause" | "cancel" | undefined;
  /** Delays the rejection of a cancelled task until it has left its worker. */
  confirmCancel?: boolean | undefined;
  onProgress?: ((progress: Progress) => void) | undefined;
  onOutput?: ((stream: "stdout" | "stderr", text: string) => void) | undefined;
  /** Supplies a line for `input()`, or `null` for end of file. */
  onInput?: ((prompt: string) => string | null | PromiseLike<string | null>) | undefined;
}

export interface CallOptions extends TaskOptions {
  signal?: AbortSignal | undefined;
  /** Parts of the arguments to move rather than copy. */
  transfer?: Iterable<Transferable> | undefined;
  /** Older tasks with this key end with `SUPERSEDED`. */
  supersedesKey?: string | number | null | undefined;
  /** Joins an unsettled task with the same kind and key; `true`, with the same kind and arguments. */
  dedupeKey?: string | number | true | null | undefined;
}

export interface LaneOptions extends CallOptions {
  maxQueued?: number | undefined;
  overload?: "reject" | "drop-oldest" | "sample" | undefined;
  /** The maximum number of tasks that start in a second. */
  rate?: number | undefined;
  maxRunning?: number | undefined;
}

export interface MapOptions extends CallOptions {
  /** `false` yields each result as soon as it is available. */
  ordered?: boolean | undefined;
  chunkSize?: number | undefined;
}

export interface CoalesceOptions extends CallOptions {
  windowMs?: number | undefined;
  maxItems?: number | undefined;
}

export interface ConsoleOptions extends CallOptions {
  /** The content of files that exist in the console's worker alone, by path. */
  files?: Record<string, string | Uint8Array> | undefined;
}

export interface ConsoleRunOptions extends CallOptions {
  /** The name that tracebacks show. */
  filename?: string | undefined;
}

export interface PoolOptions<Modules = unknown> extends TaskOptions {
  /** The URLs of Python files, each named after its stem; or URLs by module name. */
  modules?: readonly (string | URL)[] | Record<string, string | URL> | undefined;
  /** Modules to import by name, from the bundle, `packages` or `files`. */
  imports?: readonly string[] | undefined;
  /** The URL or the content of each file to write, by path relative to the working directory. */
  files?: Record<string, string | URL | Blob | Uint8Array> | undefined;
  /** A call that runs in each new worker before any task. */
  initializer?: (unknown extends Modules ? Call : AnyCall<Modules>) | undefined;
  /** Aborting it rejects `createPool`, or closes the pool and cancels its tasks. */
  signal?: AbortSignal | undefined;
  onLoadProgress?: ((progress: LoadProgress) => void) | undefined;
  onMetric?: ((metric: TaskMetric) => void) | undefined;
  /** A Pyodide that the page already has. */
  pyodide?: { pyimport(name: string): unknown } | undefined;
  /** The URL of the directory that `offmain bundle` writes. */
  bundleUrl?: string | URL | undefined;
  workers?: number | undefined;
  /** Extra workers for user-blocking tasks. */
  reserved?: number | undefined;
  maxQueued?: number | undefined;
  maxQueuedBytes?: number | undefined;
  /** How many `async def` tasks one worker runs at a time. */
  concurrency?: number | undefined;
  /** micropip requirements for the workers. */
  packages?: readonly string[] | undefined;
  /** Installed modules that each worker imports as it starts, and that later workers restore from a snapshot. */
  preload?: readonly string[] | undefined;
  bootTimeoutMs?: number | null | undefined;
  idleTimeoutMs?: number | null | undefined;
  maxWorkerMemory?: number | null | undefined;
  /** A worker is replaced after this many tasks. */
  maxWorkerTasks?: number | null | undefined;
  indexUrl?: string | URL | undefined;
  workerUrl?: string | URL | undefined;
}

export interface CloseOptions {
  /** Rejects the admitted tasks with `POOL_CLOSED` instead of finishing them. */
  cancel?: boolean | undefined;
}

// Metrics

export interface Percentiles {
  count: number;
  p50Ms: number;
  p95Ms: number;
  p99Ms: number;
}

export interface Stats {
  queued: number;
  queuedBytes: number;
  running: number;
  workers: Record<"booting" | "idle" | "busy" | "stopping", number>;
  priorities: Record<
    Priority,
    { queued: number; paused: number; wait: Percentiles | null; run: Percentiles | null }
  >;
  outcomes: Partial<Record<Status, number>>;
  staleResponses: number;
  messageErrors: number;
  restarts: number;
}

export interface TaskMetric {
  taskId: number;
  kind: string;
  priority: Priority;
  lane: string | null;
  status: Status;
  queueDelayMs: number;
  workerDurationMs: number;
  endToEndMs: number;
  payloadBytes: number;
  queuedAtDispatch: number;
  runningAtDispatch: number;
  attempts: number;
}

// Handles

declare const keywordsType: unique symbol;

/** Keyword arguments, as the last positional argument. */
export interface Kwargs<Keywords = Record<string, unknown>> {
  readonly [keywordsType]: Keywords;
}

/** Marks `keywords` as the keyword arguments of a call: `tasks.search(query, kwargs({ limit: 10 }))`. */
export function kwargs<const Keywords extends object>(keywords: Keywords): Kwargs<Keywords>;

/** A value that each worker receives once. Anywhere in a call's arguments, it arrives as the value. */
export interface Shared<Value = unknown> extends Disposable {
  /** Resolves to a copy of the value. */
  get(): Promise<Value>;
  /** Frees the value once the tasks that received it have ended. Garbage collection does the same. */
  release(): void;
}

/** The items of a generator. Leaving a `for await` loop early cancels the task. */
export interface Stream<Item = unknown> extends AsyncDisposable {
  next(): Promise<IteratorResult<Item, undefined>>;
  /** Cancels the task. */
  return(): Promise<IteratorResult<Item, undefined>>;
  [Symbol.asyncIterator](): this;
}

/** The results of a map: iterate over them, or `await` the array. */
export interface MapResults<Result = unknown>
  extends Stream<Result>,
    Pick<Promise<Result[]>, "then" | "catch" | "finally"> {}

export interface Coalescer<Item = unknown, Result = unknown> {
  /** Resolves to the result of the one call that includes `item`. */
  add(item: Shareable<Item>): Promise<Result>;
}

interface ActorControls<Instance> extends AsyncDisposable {
  /** Returns the same actor, with these options on its calls. */
  options(options: CallOptions): Actor<Instance>;
  /** Terminates the worker once the calls already made have finished, or with `kill` at once. */
  close(options?: { kill?: boolean | undefined }): Promise<void>;
}

/** An object that lives in a worker of its own. Its calls run in the order in which they were made. */
export type Actor<Instance = unknown> = ActorControls<Instance> &
  (unknown extends Instance ? Untyped : Remote<Omit<Instance, "options" | "close" | "then">>);

/** A persistent `__main__` namespace in a worker of its own. */
export interface Console extends AsyncDisposable {
  /** Resolves to the `repr` of the last expression, or to `null`. */
  run(source: string, options?: ConsoleRunOptions): Promise<string | null>;
  /** Returns the same console, with these options on its runs. */
  options(options: CallOptions): Console;
  /** Ends all runs, and replaces the interpreter. `files` replaces the console's files. */
  reset(options?: Pick<ConsoleOptions, "files">): Promise<void>;
  close(): Promise<void>;
}

// Types that are derived from the `Modules` of `createPool<Modules>()`

// biome-ignore lint/suspicious/noExplicitAny: without `Modules`, any name may be a module or a function
type Untyped = Record<string, any>;
type AnyFunction = (...args: never) => unknown;
type AnyClass = new (...args: never) => unknown;
type Items<Item> = Iterable<Item> | AsyncIterable<Item>;
type AnyGenerator<Item = unknown> = Generator<Item, unknown, never> | AsyncGenerator<Item, unknown, never>;

/** The dotted names of the members of `Modules` that have the type `Member`. */
export type Kind<Modules, Member = AnyFunction> = {
  [Name in keyof Modules & string]: Modules[Name] extends Member
    ? Name
    : Modules[Name] extends AnyFunction | AnyClass
      ? never
      : `${Name}.${Kind<Modules[Name], Member>}`;
}[keyof Modules & string];

type MemberAt<Modules, Path> = Path extends keyof Modules
  ? Modules[Path]
  : Path extends `${infer Head extends keyof Modules & string}.${infer Tail}`
    ? MemberAt<Modules[Head], Tail>
    : never;

type Shareable<Value> = Value extends AnyFunction | Kwargs<unknown>
  ? Value
  : Shared<Value> | (Value extends object ? { readonly [Key in keyof Value]: Shareable<Value[Key]> } : Value);

type ShareableList<List> = { [Index in keyof List]: Shareable<List[Index]> };

type ParametersOf<Member> = Member extends (...args: infer List) => unknown
  ? List
  : Member extends new (
        ...args: infer List
      ) => unknown
    ? List
    : never;

type ResultOf<Member> = Member extends (...args: never) => infer Result
  ? Awaited<Result>
  : Member extends new (
        ...args: never
      ) => infer Instance
    ? Instance
    : never;

type FirstOf<List> = List extends unknown[] ? List[0] : never;
type ItemOf<Sequence> = Sequence extends Items<infer Item> ? Item : never;

/** The keywords of a final `Kwargs` parameter, or `never`. */
type KeywordsOf<List> =
  Required<List> extends [...unknown[], Kwargs<infer Keywords> | undefined] ? Keywords : never;

type KeywordArguments<Keywords> = [Keywords] extends [never]
  ? { kwargs?: undefined }
  : Partial<Keywords> extends Keywords
    ? { kwargs?: ShareableList<Keywords> | undefined }
    : { kwargs: ShareableList<Keywords> };

type PositionalArguments<List> =
  | { args: Readonly<ShareableList<List>>; payload?: undefined }
  | ([] extends List ? { args?: undefined; payload?: undefined } : never)
  | ([FirstOf<List>] extends List ? { args?: undefined; payload: Shareable<FirstOf<List>> } : never);

type CallArguments<List> = KeywordArguments<KeywordsOf<List>> &
  PositionalArguments<List extends [...infer Positional, Kwargs<unknown>] ? Positional : List>;

type TypedCall<Modules, Name> = { kind: Name } & NoInfer<
  CallArguments<ParametersOf<MemberAt<Modules, Name>>>
>;

type AnyCall<Modules> = { [Name in Kind<Modules>]: TypedCall<Modules, Name> }[Kind<Modules>];

type Remote<Namespace> = {
  readonly [Name in keyof Namespace]: Namespace[Name] extends (...args: infer List) => infer Result
    ? (
        ...args: ShareableList<List>
      ) => [Result] extends [AnyGenerator<infer Item>] ? Stream<Item> : Promise<Awaited<Result>>
    : Namespace[Name] extends AnyClass
      ? never
      : Remote<Namespace[Name]>;
};

type MapInput<List> =
  | ([FirstOf<List>] extends List
      ? { items: Items<Shareable<FirstOf<List>>>; spread?: false | undefined }
      : never)
  | { items: Items<Readonly<ShareableList<List>>>; spread: true };

interface TypedView<Modules> {
  /** The functions of the listed modules. A generator function returns a `Stream`. */
  readonly modules: Remote<Modules>;
  /** Returns a view with these options on top of this one's. */
  options(options: CallOptions): View<Modules>;
  /** Runs a Python function in a worker. */
  run<Name extends Kind<Modules>>(
    call: TypedCall<Modules, Name> & CallOptions,
  ): Promise<ResultOf<MemberAt<Modules, Name>>>;
  /** Like `run`, but the result stays a Python object, which the page never decodes. */
  shareResult<Name extends Kind<Modules, AnyFunction | AnyClass>>(
    call: TypedCall<Modules, Name> & CallOptions,
  ): Promise<Shared<ResultOf<MemberAt<Modules, Name>>>>;
  /** Runs a generator in a worker. */
  stream<Name extends Kind<Modules, (...args: never) => Items<unknown>>>(
    call: TypedCall<Modules, Name> & CallOptions,
  ): Stream<ItemOf<ResultOf<MemberAt<Modules, Name>>>>;
  /** Calls a function on each item, across the workers. */
  map<Name extends Kind<Modules>, ReturnsExceptions extends boolean = false>(
    call: { kind: Name; returnExceptions?: ReturnsExceptions | undefined } & MapOptions &
      NoInfer<MapInput<ParametersOf<MemberAt<Modules, Name>>>>,
  ): MapResults<ResultOf<MemberAt<Modules, Name>> | (ReturnsExceptions extends true ? OffmainError : never)>;
  /** Collects the items that are added within `windowMs` into one call. */
  coalesce<Name extends Kind<Modules, (items: never[]) => unknown>>(
    call: { kind: Name } & CoalesceOptions,
  ): Coalescer<ItemOf<FirstOf<ParametersOf<MemberAt<Modules, Name>>>>, ResultOf<MemberAt<Modules, Name>>>;
}

interface TypedPool<Modules> extends TypedView<Modules>, PoolControls<Modules> {
  /** Creates an instance of a class in a worker of its own. */
  actor<Name extends Kind<Modules, AnyFunction | AnyClass>>(
    call: TypedCall<Modules, Name> & CallOptions,
  ): Promise<Actor<ResultOf<MemberAt<Modules, Name>>>>;
}

// The same calls without `Modules`

export interface Call {
  /** `"module.name"`. */
  kind: string;
  args?: readonly unknown[] | undefined;
  kwargs?: Record<string, unknown> | undefined;
  /** Short for `args: [payload]`. */
  payload?: unknown;
}

export interface RunOptions extends Call, CallOptions {}

interface UntypedMapOptions extends MapOptions {
  kind: string;
  items: Items<unknown>;
  /** Each item is an array of arguments. */
  spread?: boolean | undefined;
  /** A failed item gives its `OffmainError` as its result. */
  returnExceptions?: boolean | undefined;
}

interface UntypedView {
  readonly modules: Untyped;
  options(options: CallOptions): View;
  run<Result = unknown>(call: RunOptions): Promise<Result>;
  shareResult<Result = unknown>(call: RunOptions): Promise<Shared<Result>>;
  stream<Item = unknown>(call: RunOptions): Stream<Item>;
  map<Result = unknown>(call: UntypedMapOptions): MapResults<Result>;
  coalesce<Item = unknown, Result = unknown>(
    call: { kind: string } & CoalesceOptions,
  ): Coalescer<Item, Result>;
}

interface UntypedPool extends UntypedView, PoolControls<unknown> {
  actor<Instance = unknown>(call: RunOptions): Promise<Actor<Instance>>;
}

// The pool

interface PoolControls<Modules> extends AsyncDisposable {
  /** Returns a handle to a copy of `value`. */
  share<Value>(value: Value): Shared<Value>;
  /** Returns a view whose tasks have limits of their own. */
  lane(name: string, options?: LaneOptions): View<Modules>;
  console(options?: ConsoleOptions): Promise<Console>;
  /** Starts this many workers, and resolves once they are ready. */
  ready(workers?: number): Promise<void>;
  /** Ends the tasks that have this `supersedesKey`. */
  supersede(key: string | number): void;
  stats(): Stats;
  /** Rejects new tasks, finishes the admitted ones, and terminates the workers. */
  close(options?: CloseOptions): Promise<void>;
}

/** A pool with a set of task options. */
export type View<Modules = unknown> = unknown extends Modules ? UntypedView : TypedView<Modules>;
export type Pool<Modules = unknown> = unknown extends Modules ? UntypedPool : TypedPool<Modules>;

/** Resolves once a worker has imported the modules and run the initializer. */
export function createPool<Modules = unknown>(options: PoolOptions<NoInfer<Modules>>): Promise<Pool<Modules>>;
