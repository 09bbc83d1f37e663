"""How much memory something holds."""

import gc
from sys import getsizeof
from types import FunctionType, ModuleType

import numpy as np


def held_bytes(root: object, shared: tuple[object, ...] = ()) -> int:
    """The bytes of all that can be reached from `root`, but for code and what is `shared`.

    >>> rows = np.zeros((1000, 10))
    >>> held_bytes({"first": rows[:5], "last": rows[-5:]}) // 1000
    80
    """
    seen, waiting, total = set(map(id, shared)), [root], 0
    while waiting:
        each = waiting.pop()
        if id(each) in seen or isinstance(each, (type, ModuleType, FunctionType)):
            continue
        seen.add(id(each))
        total += getsizeof(each)  # an array that owns its data counts it
        waiting += [each.base] if isinstance(each, np.ndarray) else gc.get_referents(each)
    return total
