import { type Actor, createPool, type Progress } from "offmain";
import { useCallback, useEffect, useState } from "react";
import type { Index, Modules } from "./python";
import { Search } from "./Search";

export function App() {
  const [index, setIndex] = useState<Actor<Index>>();
  const [status, setStatus] = useState("Loading Python");
  const [progress, setProgress] = useState<Progress>();
  const [revision, setRevision] = useState(0);
  const [errorMessage, setErrorMessage] = useState("");

  const showError = useCallback((error: Error) => {
    if (error.name !== "AbortError") setErrorMessage(error.message);
  }, []);

  useEffect(() => {
    const controller = new AbortController();
    async function start() {
      const pool = await createPool<Modules>({
        imports: ["docsearch.index"],
        workers: 1,
        signal: controller.signal,
        onLoadProgress: ({ stage }) => setStatus(`Loading Python: ${stage}`),
      });
      setIndex(await pool.actor({ kind: "docsearch.index.Index" }));
      setStatus("No files are indexed.");
    }
    start().catch(showError);
    return () => controller.abort();
  }, [showError]);

  async function addFiles(input: HTMLInputElement) {
    const files = [...(input.files ?? [])];
    input.value = "";
    if (index === undefined || files.length === 0) return;
    setErrorMessage("");
    setProgress({ done: 0, total: files.length });
    try {
      const summary = await index.options({ onProgress: setProgress }).add_files(files);
      const skipped = summary.skipped_paths.join(", ");
      setStatus(`Indexed files: ${summary.file_count}.${skipped && ` Not readable as UTF-8: ${skipped}`}`);
      setRevision((previous) => previous + 1);
    } finally {
      setProgress(undefined);
    }
  }

  return (
    <>
      <input
        type="file"
        multiple
        aria-label="Files to index"
        disabled={index === undefined || progress !== undefined}
        onChange={(event) => addFiles(event.target).catch(showError)}
      />
      {progress && <progress value={progress.done} max={progress.total} />}
      <output>{status}</output>
      {errorMessage && <p role="alert">{errorMessage}</p>}
      {index && <Search index={index} revision={revision} onError={showError} />}
    </>
  );
}
