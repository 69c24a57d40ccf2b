"""Results that cannot be changed, as a change would not reach the model that they describe."""

from typing import Any, NoReturn

import numpy as np


class FrozenDict(dict[str, Any]):
    """A dict in all but writing, so that it prints, compares and serialises as one."""

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("The results of a fit cannot be changed. Take a .copy().")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return frozen, (dict(self),)


def frozen(value: Any) -> Any:
    """A read-only view of an array, or copy of a dict of them. Anything else passes through."""
    if isinstance(value, dict):
        return FrozenDict({key: frozen(each) for key, each in value.items()})
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return value
