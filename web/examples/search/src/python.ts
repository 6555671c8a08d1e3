// The signatures of python/docsearch/index.py, in JavaScript's types.

import type { Kwargs } from "offmain";

export interface Hit {
  path: string;
  line_number: number;
  text: string;
}

export interface Index {
  add_files(files: File[]): { file_count: number; skipped_paths: string[] };
  search(query: string, keywords?: Kwargs<{ limit?: number }>): Generator<Hit>;
  export_csv(query: string): Uint8Array<ArrayBuffer>;
}

export interface Modules {
  docsearch: { index: { Index: new () => Index } };
}
