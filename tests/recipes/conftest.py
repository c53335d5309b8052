import pytest
import torch


@pytest.fixture(autouse=True)
def one_thread():
    """Sums then come out the same here as in a child process, and these networks are too small to share out."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
