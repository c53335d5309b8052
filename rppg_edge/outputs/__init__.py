"""Where a measurement goes while it runs: tables, a report, an annotated video, a live page."""
