"""Whole sources, one or many, played through a Monitor and summarised."""
