// Constructs a module worker, also from another origin and under Trusted Types.

/** @type {{ createScriptURL(url: string): string } | undefined} */
let policy;
/** By the URL of the script that they import. @type {Map<string, string>} */
const wrapperUrls = new Map();

/** @returns {NonNullable<typeof policy>} */
function createPolicy() {
  const rules = { createScriptURL: (/** @type {string} */ url) => url };
  try {
    return /** @type {any} */ (globalThis).trustedTypes?.createPolicy("offmain", rules) ?? rules;
  } catch {
    return rules; // The CSP refuses this policy name, but the page's default policy may accept the URL.
  }
}

/**
 * A worker's own script must have the page's origin, but may import one from another.
 * @param {string} url
 */
function getSameOriginUrl(url) {
  if (new URL(url).origin === globalThis.origin) return url;
  const source = `import ${JSON.stringify(url)};`;
  const wrapperUrl =
    wrapperUrls.get(url) ?? URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
  wrapperUrls.set(url, wrapperUrl);
  return wrapperUrl;
}

/** @param {string} url */
export function startWorker(url) {
  policy ??= createPolicy();
  return new Worker(policy.createScriptURL(getSameOriginUrl(url)), { type: "module", name: "offmain" });
}
