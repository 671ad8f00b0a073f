"""The types whose values cross as data, and how each is taken apart and put together."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable


class Kind:
    """`parts` takes a value apart. `make` builds one of a class, and `fill` refills a mutable one.

    They use the base's own methods, so that no subclass has a say.
    """

    def __init__(
        self,
        parts: Callable[[Any, Any], Any],
        make: Callable[..., Any],
        fill: Callable[[Any, Any, list[Any]], object] | None = None,
        *,
        hashes: bool = False,
    ) -> None:
        self.parts, self.make, self.fill = parts, make, fill
        self.hashes = hashes
        self.name = ""

    def base(self) -> Any:
        module, _, name = self.name.rpartition(".")
        __import__(module)
        return getattr(sys.modules[module], name)


def is_shadowing(cls: type, name: object) -> bool:
    """Whether an attribute of this name would stand in for the class's own code."""
    return type(name) is not str or name.startswith("__") or callable(getattr(cls, name, None))


def _new(base: Any, cls: Any, *parts: Any) -> Any:
    return base.__new__(cls, *parts)


def _built(base: Any, cls: Any, *parts: Any) -> Any:
    return base(*parts)


def _empty(base: Any, cls: Any, *parts: Any) -> Any:
    made = base.__new__(cls)
    base.__init__(made, *parts)
    return made


def _fields(*names: str) -> Kind:
    return Kind(lambda _, value: [getattr(value, name) for name in names], _built)


def _text() -> Kind:
    return Kind(lambda _, value: [str(value)], _built)


def _items(base: Any, value: Any) -> list[Any]:
    return list(base.__iter__(value))


def _pairs(base: Any, value: Any) -> list[Any]:
    return [*base.keys(value), *base.values(value)]


def _refill(add: str) -> Callable[[Any, Any, list[Any]], object]:
    return lambda base, value, items: (base.clear(value), getattr(base, add)(value, items))


def _fill_pairs(base: Any, value: Any, items: list[Any]) -> None:
    half = len(items) // 2
    base.clear(value)
    for key, item in zip(items[:half], items[half:]):
        base.__setitem__(value, key, item)


def _fill_defaults(base: Any, value: Any, items: list[Any]) -> None:
    base.default_factory.__set__(value, items[0])
    _fill_pairs(base, value, items[1:])


def _fill_fields(base: Any, value: Any, items: list[Any]) -> None:
    _fill_pairs(dict, vars(value), items)
    for name in [name for name in vars(value) if is_shadowing(type(value), name)]:
        del vars(value)[name]


def _array(data: bytes, dtype: str, shape: str) -> Any:
    numpy = __import__("numpy")
    sizes = [int(size) for size in shape.split()]
    return numpy.frombuffer(data, numpy.dtype(str(dtype))).reshape(sizes).copy()


def _array_parts(base: Any, value: Any) -> list[Any]:
    return [value.tobytes(), value.dtype.str, " ".join(map(str, value.shape))]


def _fill_array(base: Any, value: Any, parts: list[Any]) -> None:
    new = _array(*parts)
    if value.shape != new.shape:
        value.resize(new.shape, refcheck=False)
    value[...] = new


def _view(name: str) -> Kind:
    def make(base: Any, cls: Any, *items: Any) -> Any:
        pairs = {"keys": zip(items, items), "values": enumerate(items), "items": items}[name]
        return getattr(dict(pairs), name)()

    kind = Kind(lambda _, view: list(view), make)
    kind.base = lambda: type(getattr({}, name)())  # type: ignore[method-assign]
    return kind


def _clock(*names: str) -> Kind:
    names += ("hour", "minute", "second", "microsecond", "tzinfo", "fold")
    return Kind(_fields(*names).parts, lambda base, _, *parts: base(*parts[:-1], fold=parts[-1]))


KINDS = {
    "builtins.int": Kind(
        lambda _, value: [hex(int.__index__(value))], lambda _, cls, n: int.__new__(cls, n, 16)
    ),
    "builtins.float": Kind(lambda _, value: [float.__float__(value)], _new),
    "builtins.complex": Kind(lambda base, value: base.__getnewargs__(value), _new),
    "builtins.str": Kind(lambda _, value: [str.__str__(value)], _new),
    "builtins.bytes": Kind(lambda _, value: [b"".join([value])], _new),
    "builtins.tuple": Kind(_items, lambda base, cls, *items: base.__new__(cls, items)),
    "builtins.frozenset": Kind(_items, lambda base, cls, *items: base.__new__(cls, items)),
    "builtins.range": _fields("start", "stop", "step"),
    "builtins.slice": _fields("start", "stop", "step"),
    "builtins.dict_keys": _view("keys"),
    "builtins.dict_values": _view("values"),
    "builtins.dict_items": _view("items"),
    "builtins.list": Kind(_items, _empty, _refill("extend")),
    "builtins.set": Kind(_items, _empty, _refill("update"), hashes=True),
    "builtins.dict": Kind(_pairs, _empty, _fill_pairs, hashes=True),
    "builtins.bytearray": Kind(
        lambda _, value: [b"".join([value])],
        _empty,
        lambda base, value, parts: base.__setitem__(value, slice(None), parts[0]),
    ),
    "collections.deque": Kind(_items, _empty, _refill("extend")),
    "collections.OrderedDict": Kind(_pairs, _empty, _fill_pairs, hashes=True),
    "collections.Counter": Kind(_pairs, _new, _fill_pairs, hashes=True),
    "collections.defaultdict": Kind(
        lambda base, value: [base.default_factory.__get__(value), *_pairs(base, value)],
        _empty,
        _fill_defaults,
        hashes=True,
    ),
    "array.array": Kind(
        _items,
        _new,
        lambda base, value, items: (value.__delitem__(slice(None)), value.extend(items)),
    ),
    "types.SimpleNamespace": Kind(lambda _, value: _pairs(dict, vars(value)), _new, _fill_fields),
    # An instance of a class that both sides have, from the assignment's support files.
    "builtins.object": Kind(lambda _, value: _pairs(dict, vars(value)), _new, _fill_fields),
    "fractions.Fraction": _fields("numerator", "denominator"),
    "decimal.Decimal": _text(),
    "uuid.UUID": _text(),
    "pathlib.PosixPath": _text(),
    "pathlib.PurePosixPath": _text(),
    "re.Pattern": Kind(
        _fields("pattern", "flags").parts, lambda _, __, *parts: __import__("re").compile(*parts)
    ),
    "datetime.date": _fields("year", "month", "day"),
    "datetime.datetime": _clock("year", "month", "day"),
    "datetime.time": _clock(),
    "datetime.timedelta": _fields("days", "seconds", "microseconds"),
    "datetime.timezone": Kind(lambda _, value: value.__getinitargs__(), _built),
    "zoneinfo.ZoneInfo": _fields("key"),
    "numpy.ndarray": Kind(_array_parts, lambda _, __, *parts: _array(*parts), _fill_array),
    "numpy.generic": Kind(_array_parts, lambda _, __, *parts: _array(*parts)[()]),
    "numpy.dtype": _fields("str"),
}
for _name, _kind in KINDS.items():
    _kind.name = _name
FIELDS = KINDS["builtins.object"]


def of(cls: type) -> Kind | None:
    """The kind of the nearest base that has one."""
    for base in cls.__mro__[:-1]:
        module = str(base.__module__).partition(".")[0]
        if module != "numpy" and issubclass(cls, getattr(sys.modules.get("numpy"), "generic", ())):
            continue
        if kind := KINDS.get(f"{module}.{base.__qualname__}"):
            return kind
    return None


def fixed_parts(kind: Kind, value: Any) -> list[Any]:
    """What a mutable value needs before it can be filled."""
    if kind.name == "collections.deque":
        return [(), kind.base().maxlen.__get__(value)]
    if kind.name == "array.array":
        return [value.typecode]
    return _array_parts(None, value) if kind.name == "numpy.ndarray" else []
