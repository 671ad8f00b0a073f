import pytest
from solution import Stack


@pytest.fixture
def stack():
    return Stack([1, 2])
