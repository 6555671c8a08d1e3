// Reporting to the host, including failures that leave no Python running to report them.

globalThis.report = (json) => fetch("/report", { method: "POST", body: json });

async function reportFatalError(error) {
  await report(JSON.stringify({ error }));
  await report(JSON.stringify({ done: true }));
}

const loaderError = document.querySelector("#loader-error");
new MutationObserver(() => reportFatalError(loaderError.textContent)).observe(loaderError, {
  childList: true,
});
for (const script of document.querySelectorAll("script[type=module]")) {
  script.addEventListener("error", () =>
    reportFatalError(`${script.src} or one of its imports did not load.`),
  );
}
