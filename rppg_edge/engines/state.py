"""How a step graph names its state: each call's output `next.NAME` is the following call's input `state.NAME`."""

_INPUT, _OUTPUT = "state.", "next."


def state_input(name: str) -> str:
    return _INPUT + name


def is_state(input_name: str) -> bool:
    return input_name.startswith(_INPUT)


def next_of(input_name: str) -> str:
    """The output that feeds this state input."""
    return _OUTPUT + input_name.removeprefix(_INPUT)
