"""The Python half of the JavaScript API. `web/api/` is the other half."""
