from typing import Any, NamedTuple

import numpy as np
import pytest
import torch

from latentnav.task.types import tree_assign, tree_flatten, tree_index, tree_map


class Inner(NamedTuple):
    second: Any
    absent: Any = None


class Outer(NamedTuple):
    first: Any
    inner: Inner
    third: Any


def flatten_to_lists(record):
    return [(name, values.tolist()) for name, values in tree_flatten(record).items()]


@pytest.fixture(params=[np.array, torch.tensor])
def record(request):
    make_array = request.param
    return Outer(make_array([1, 2]), Inner(make_array([3, 4])), make_array([5, 6]))


def test_tree_flatten_preserves_order_and_omits_none_fields(record):
    assert flatten_to_lists(record) == [("first", [1, 2]), ("second", [3, 4]), ("third", [5, 6])]


def test_tree_map_preserves_structure_types_and_none_fields(record):
    sums = tree_map(lambda a, b: int(a + 10 * b), tree_index(record, 0), tree_index(record, 1))
    assert sums == Outer(21, Inner(43), 65)
    assert (type(sums), type(sums.inner)) == (Outer, Inner)


def test_tree_assign_updates_nested_fields_in_place(record):
    tree_assign(record, [0], tree_index(record, [1]))
    assert flatten_to_lists(record) == [("first", [2, 2]), ("second", [4, 4]), ("third", [6, 6])]
