"""The messages between the page and a worker, and the envelopes that carry them."""
