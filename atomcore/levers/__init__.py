"""The lever API, and how the levers that a recipe names are found and ordered."""
