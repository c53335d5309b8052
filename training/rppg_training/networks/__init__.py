"""The networks, each written once for both training and streaming."""
