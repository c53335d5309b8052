"""The live page: what it is told (`feed`), how it is served (`server`), and the page itself."""
