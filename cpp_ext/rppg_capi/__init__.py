"""The C API: a thin library that embeds the Python SDK, and the command that builds it."""
