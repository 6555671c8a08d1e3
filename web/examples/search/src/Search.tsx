import { type Actor, kwargs } from "offmain";
import { useEffect, useState } from "react";
import type { Hit, Index } from "./python";

const MAX_VISIBLE_HITS = 200;

interface Props {
  index: Actor<Index>;
  /** Changes whenever the content of the index does. */
  revision: number;
  onError: (error: Error) => void;
}

export function Search({ index, revision, onError }: Props) {
  const [query, setQuery] = useState("");
  const [hits, setHits] = useState<Hit[]>([]);
  const [isSearching, setIsSearching] = useState(false);

  // biome-ignore lint/correctness/useExhaustiveDependencies: a new revision repeats the search
  useEffect(() => {
    async function search() {
      setHits([]);
      setIsSearching(true);
      // The key ends the previous search, which then yields no further hit.
      const latest = index.options({ supersedesKey: "search" });
      for await (const hit of latest.search(query, kwargs({ limit: MAX_VISIBLE_HITS }))) {
        setHits((previous) => [...previous, hit]);
      }
      setIsSearching(false);
    }
    search().catch(onError);
  }, [index, revision, query, onError]);

  async function saveHits() {
    const url = URL.createObjectURL(new Blob([await index.export_csv(query)], { type: "text/csv" }));
    Object.assign(document.createElement("a"), { href: url, download: "hits.csv" }).click();
    setTimeout(() => URL.revokeObjectURL(url), 60_000);
  }

  return (
    <>
      <form onSubmit={(event) => event.preventDefault()}>
        <input
          type="search"
          aria-label="Words to find"
          placeholder="Words to find"
          value={query}
          onChange={(event) => setQuery(event.target.value)}
        />
        <button type="button" disabled={hits.length === 0} onClick={() => saveHits().catch(onError)}>
          Export
        </button>
      </form>
      <ol aria-label="Hits" aria-busy={isSearching}>
        {hits.map(({ path, line_number, text }) => (
          <li key={`${path}:${line_number}`}>
            <code>{`${path}:${line_number}`}</code>
            <span>{text}</span>
          </li>
        ))}
      </ol>
      {hits.length === MAX_VISIBLE_HITS && <p>These are the first {hits.length} hits. The export has all.</p>}
    </>
  );
}
