"""The live page's files. The service's page shares the styles and the script that draws a picture."""

from importlib.resources import files

_KINDS = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
SHARED = ("page.css", "picture.js")


def asset(name: str) -> tuple[str, bytes]:
    """One file's media type and content."""
    return _KINDS[name.rpartition(".")[2]], (files("rppg_edge.outputs.view") / name).read_bytes()
