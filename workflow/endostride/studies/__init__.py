"""Each study is a function from the settings to its cells, and its own tables and figures."""
