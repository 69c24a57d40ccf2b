"""A kernel multiplied out into a sum of products, and the names of its parts."""

import math
from collections.abc import Iterator, Sequence
from itertools import count, product

from covary.errors import InputError, KernelError
from covary.inputs.functionals import MEAN
from covary.kernels.base import ANY_COLUMNS, Kernel, Leaf, Product, Restricted, Sum, leaf_names
from covary.kernels.coregional import Coregional

Term = tuple[int, ...]
"""The numbers of the leaves that multiply."""

Leaves = Sequence[tuple[Leaf, Sequence[int]]]


_MOST_TERMS = 4096


def terms_of(kernel: Kernel, numbers: Iterator[int] | None = None) -> list[Term]:
    numbers = numbers or count()
    if isinstance(kernel, Restricted):
        return terms_of(kernel.kernel, numbers)
    if not isinstance(kernel, Sum | Product):
        return [(next(numbers),)]
    parts = [terms_of(part, numbers) for part in kernel.parts]
    if isinstance(kernel, Sum):
        return [term for part in parts for term in part]
    if math.prod(map(len, parts)) > _MOST_TERMS:
        raise KernelError(f"Multiplied out, this kernel can have at most {_MOST_TERMS} terms.")
    return [sum(factors, ()) for factors in product(*parts)]


def product_of(factors: Leaves, columns: int) -> Kernel:
    everything = list(range(columns))
    return Product.of(*(k if list(seen) == everything else k.on(seen) for k, seen in factors))


def leaves_of(kernel: Kernel) -> list[Leaf]:
    return [leaf for leaf, _ in kernel.leaves(ANY_COLUMNS)]


def globe_of(kernel: Kernel) -> list[int]:
    """The columns that it takes for longitude and latitude, if any."""
    pairs = (seen for leaf, seen in kernel.leaves(ANY_COLUMNS) if getattr(leaf, "lonlat", None))
    return list(next(pairs, ())[:2])


def outputs_of(kernel: Kernel) -> tuple[str, ...]:
    """Their names, or their numbers as text. Empty if the process is a plain one."""
    found = [leaf for leaf in leaves_of(kernel) if isinstance(leaf, Coregional)]
    names = {leaf.names for leaf in found if leaf.names}
    if len(names) > 1 or len({leaf.count for leaf in found}) > 1:
        raise KernelError("All the Coregional factors of a kernel must have the same outputs.")
    return names.pop() if names else tuple(map(str, range(found[0].count if found else 0)))


def terms_named(kernel: Kernel, names: Sequence[str]) -> frozenset[int]:
    """The numbers of those that have a factor of any of these names, and `MEAN` for "mean"."""
    leaves = leaves_of(kernel)
    known, chosen = leaf_names(leaves), set[int]()
    for name in names or [""]:
        found = {j for j, leaf in enumerate(leaves) if name in (known[j], leaf.name or known[j])}
        if not found and name != "mean":
            listed = ", ".join(map(repr, [*known, "mean"]))
            raise InputError(f"There is no component {name!r}. The names are {listed}.")
        chosen |= found
    terms = {number for number, term in enumerate(terms_of(kernel)) if chosen.intersection(term)}
    return frozenset(terms | {MEAN} if "mean" in names else terms)


def summand_names(kernel: Kernel) -> list[str]:
    """Names whose components have each term once. Given names are preferred, and then rare ones."""
    leaves, terms = leaves_of(kernel), terms_of(kernel)
    names = [leaf.name or name for leaf, name in zip(leaves, leaf_names(leaves), strict=True)]
    having = {name: terms_named(kernel, [name]) for name in names}
    left, found = set(range(len(terms))), []
    given = {leaf.name for leaf in leaves}
    for name in sorted(having, key=lambda name: (name not in given, len(having[name]))):
        if having[name] <= left:
            left -= having[name]
            found.append(name)
    if left:  # as with a product of sums, some of whose terms are named
        found = list(dict.fromkeys(leaf_names(leaves)[term[0]] for term in terms))
    return sorted(found, key=lambda name: min(terms_named(kernel, [name])))
