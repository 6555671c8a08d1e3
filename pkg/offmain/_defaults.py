"""Option defaults that both the page and a worker assume."""

KILL_AFTER = 5
