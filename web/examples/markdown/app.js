import { createPool, OffmainError } from "../offmain/offmain.js";

const editor = /** @type {HTMLTextAreaElement} */ (document.querySelector("textarea"));
const preview = /** @type {HTMLElement} */ (document.querySelector("article"));
const status = /** @type {HTMLOutputElement} */ (document.querySelector("output"));

const poolPromise = createPool({ modules: ["preview.py"] });

async function render() {
  try {
    const pool = await poolPromise;
    // This is safe to insert because preview.py escapes all of the user's HTML.
    preview.innerHTML = await pool.run({
      kind: "preview.render",
      payload: editor.value,
      supersedesKey: "preview",
      // markdown-it builds its tables on first use, and cancellation must not leave one incomplete.
      interrupt: false,
    });
    status.value = "";
  } catch (error) {
    if (!(error instanceof OffmainError)) throw error;
    if (error.code !== "SUPERSEDED") status.value = error.message;
  }
}

editor.addEventListener("input", render);
render();
