// Reports that a <script data-main> failed to download, start or run.

import { getErrorMessage } from "./download.js";

/**
 * Logs `error`, and shows it as text in the element that the script's `data-error` selects.
 * @param {HTMLScriptElement} script
 * @param {unknown} error
 */
export function reportFailure(script, error) {
  const message = `offmain: ${getErrorMessage(error)}`;
  console.error(message);

  const selector = script.dataset.error;
  if (selector === undefined) return;
  const element = document.querySelector(selector);
  if (!element) throw new Error(`offmain: data-error="${selector}" matches no element.`);
  element.role = "alert";
  element.removeAttribute("hidden");
  element.textContent = message;
}
