// The test server injects this into every page, because the drivers do not report console output uniformly.
{
  class Mailbox {
    #messages = [];
    #receivers = [];

    put(message) {
      if (this.#receivers.length > 0) this.#receivers.shift()(message);
      else this.#messages.push(message);
    }

    async take() {
      if (this.#messages.length > 0) return this.#messages.shift();
      return new Promise((resolve) => this.#receivers.push(resolve));
    }
  }

  const probe = {
    output: [],
    warnings: [],
    errors: [],
    toPage: new Mailbox(),
    toHost: new Mailbox(),
    ready: false,
    onuncaught: null,
  };
  globalThis.probe = probe;

  const records = { log: probe.output, warn: probe.warnings, error: probe.errors };
  for (const [level, lines] of Object.entries(records)) {
    const original = console[level];
    console[level] = (...values) => {
      lines.push(values.map(String).join(" "));
      original(...values);
    };
  }

  const recordUncaught = (text) => {
    probe.errors.push(text);
    probe.onuncaught?.(text);
  };
  addEventListener("error", (event) => recordUncaught(`Uncaught error: ${event.error ?? event.message}`));
  addEventListener("unhandledrejection", (event) => recordUncaught(`Unhandled rejection: ${event.reason}`));
  addEventListener("securitypolicyviolation", (event) => {
    probe.errors.push(`CSP violation: ${event.effectiveDirective} blocked ${event.blockedURI}`);
  });
}
