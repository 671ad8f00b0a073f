"""Stand-ins for the other side's classes, objects and modules."""

from __future__ import annotations

import sys
from abc import ABCMeta as ABCMeta

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType as ModuleType
    from typing import Any

    from .peer import Peer
else:
    ModuleType = type(sys)

# Set by the one peer of this process.
link: Peer = None  # type: ignore[assignment]


def _special(names: str) -> frozenset[str]:
    return frozenset(f"__{name}__" for name in names.split())


_BINARY = "add sub mul matmul truediv floordiv mod divmod pow lshift rshift and or xor"
ARITHMETIC = _special(" ".join(side + name for name in _BINARY.split() for side in ("", "r", "i")))
COMPARISONS = _special("eq ne lt le gt ge")
MEASURES = _special("abs bool complex float index int iter len round trunc floor ceil")
# A subclass of a built-in type keeps these of its own. The rest is the built-in type's.
BEHAVIOURS = _special(
    "repr str format call enter exit next getitem setitem delitem missing reversed iter len"
)
PROTOCOLS = _special("init hash contains neg pos invert get set_name await aiter anext fspath")
SPECIAL = ARITHMETIC | COMPARISONS | MEASURES | BEHAVIOURS | PROTOCOLS | _special("aenter aexit")

# What Python, its libraries and pytest look up to learn how to treat an object.
_OURS = _special(
    "class test signature mro_entries copy deepcopy reduce reduce_ex getstate setstate traceback "
    "cause context suppress_context notes unittest_skip tracebackhide isabstractmethod"
) | {"pytestmark", "with_traceback", "add_note"}
_OURS_IN_A_CLASS = _special(
    "name qualname module mro bases base subclasses dict new init_subclass subclasshook "
    "subclasscheck instancecheck class_getitem"
) | {"mro"}
_OURS_IN_A_MODULE = _special("name spec loader package path cached")
_QUERIES = {"count", "index", "get", "issubset", "issuperset", "isdisjoint"}
_QUERIES |= {"difference", "symmetric_difference", "intersection", "union"}


def is_ours(name: str) -> bool:
    # numpy would read memory at the address that `__array_interface__` gives.
    return name in _OURS or name.startswith(("__array", "_pytest", "_abc_"))


def is_mirror(value: object) -> bool:
    cls = type(value)
    return cls is Module or cls is MirrorType or type(cls) is MirrorType


class Shape:
    """What is known here about a mirrored class."""

    def __init__(self, data: Any, is_mutable: bool, poses_as: type | None) -> None:
        # The built-in type of which its instances are real instances.
        self.data, self.is_mutable, self.poses_as = data, is_mutable, poses_as


SHAPES: dict[int, Shape] = {}


class Member:
    """One name in the namespace of a mirrored class."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.owner: Any = None
        # What the name was before a test patched it.
        self.saved: Any = None

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self
        if self.name not in SPECIAL:
            return link.ask("bind", self.owner, self.name, instance)
        return lambda *args, **keywords: link.operate(self, instance, args, keywords)

    def __call__(self, instance: Any, *args: Any, **keywords: Any) -> Any:
        return self.__get__(instance)(*args, **keywords)


class MirrorType(ABCMeta):
    def __new__(mcs, name: str, bases: tuple[type, ...], body: dict[str, Any], **more: Any) -> Any:
        """A class that derives from a mirror is made over there, with our functions as methods."""
        cell = body.pop("__classcell__", None)
        made = link.ask("derive", name, bases, tuple(body.items()), tuple(more.items()))
        if cell is not None:
            cell.cell_contents = made
        return made

    def __init__(cls, *args: Any, **more: Any) -> None:
        pass

    __instancecheck__ = type.__instancecheck__
    __subclasscheck__ = type.__subclasscheck__

    def __getattribute__(cls, name: str) -> Any:
        if name in _OURS_IN_A_CLASS or is_ours(name) or id(cls) not in link.ids:
            return type.__getattribute__(cls, name)
        return link.get(cls, name)

    def __setattr__(cls, name: str, value: Any) -> None:
        member = type.__getattribute__(cls, "__dict__").get(name)
        if type(member) is Member and member.saved is None:
            member.saved = link.ask("bind", cls, name, None)
        link.ask("set", cls, name, value.saved if type(value) is Member else value)

    def __delattr__(cls, name: str) -> None:
        link.ask("delete", cls, name)

    def __call__(cls, *args: Any, **keywords: Any) -> Any:
        return link.call(cls, args, keywords)

    def __dir__(cls) -> Any:
        return link.ask("builtin", "dir", cls) if id(cls) in link.ids else []

    def __eq__(cls, other: object) -> bool:
        shape = SHAPES.get(id(cls))
        return cls is other or (shape is not None and other is not None and shape.poses_as is other)

    __hash__ = type.__hash__

    # Enumerations have these.
    def __iter__(cls) -> Any:
        return iter(link.ask("builtin", "list", cls))

    def __len__(cls) -> Any:
        return link.ask("builtin", "len", cls)

    def __getitem__(cls, key: Any) -> Any:
        return link.call(link.ask("get", cls, "__getitem__"), (key,), {})

    def __bool__(cls) -> bool:
        return True


class Mirror:
    __slots__ = ()

    def __getattribute__(self, name: str) -> Any:
        shape = SHAPES[id(type(self))]
        if name == "__class__":
            return link.poses.get(id(self)) or shape.poses_as or type(self)
        is_data = shape.data and hasattr(shape.data, name) and not name.startswith("__")
        if is_data and (not shape.is_mutable or name in _QUERIES):
            return getattr(shape.data, name).__get__(self)
        return object.__getattribute__(self, name) if is_ours(name) else link.get(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if is_ours(name):
            object.__setattr__(self, name, value)
        else:
            link.ask("set", self, name, value)

    def __delattr__(self, name: str) -> None:
        link.ask("delete", self, name)

    def __dir__(self) -> Any:
        return link.ask("builtin", "dir", self)

    def __copy__(self) -> Any:
        return link.call(link.ask("find", "copy", "copy"), (self,), {})

    def __deepcopy__(self, memo: object) -> Any:
        return link.call(link.ask("find", "copy", "deepcopy"), (self,), {})

    def __reduce_ex__(self, protocol: object) -> Any:
        raise link.impossible("it pickles an object of the student's")


def make_class(
    names: tuple[str, str, str], bases: list[type], members: list[str], shape: Shape
) -> Any:
    """`members` has a minus before a special name that the class has set to None."""
    body: dict[str, Any] = {"__module__": names[0], "__qualname__": names[1], "__slots__": ()}
    for member in members:
        name = member.lstrip("-")
        if name in SPECIAL and member != name:
            body[name] = None
        elif name in SPECIAL or not (name.startswith("__") or is_ours(name)):
            is_data = shape.data and hasattr(shape.data, name) and name in SPECIAL
            if not is_data or name in BEHAVIOURS or (name in ARITHMETIC and shape.is_mutable):
                body[name] = Member(name)
    if "__eq__" in body and "__hash__" not in body:
        body["__hash__"] = object.__hash__
    inherited = any(type(base) is MirrorType for base in bases)
    own = [base for base in bases if base is not object]
    made = type.__new__(MirrorType, names[2], (*([] if inherited else [Mirror]), *own), body)
    for value in body.values():
        if type(value) is Member:
            value.owner = made
    SHAPES[id(made)] = shape
    return made


class Namespace(dict):  # type: ignore[type-arg]
    """A module's `__dict__`, read one name at a time."""

    def __init__(self, module: Module) -> None:
        self.module = module

    def __missing__(self, name: str) -> Any:
        try:
            return getattr(self.module, name)
        except AttributeError:
            raise KeyError(name) from None

    def __iter__(self) -> Any:
        return iter(dir(self.module))

    def __contains__(self, name: object) -> bool:
        return name in dir(self.module)

    def keys(self) -> Any:
        return list(self)

    def items(self) -> Any:
        return [(name, self[name]) for name in self if not name.startswith("__")]

    def copy(self) -> Any:
        return dict(self.items())

    def values(self) -> Any:
        return [value for _, value in self.items()]

    def get(self, name: str, default: Any = None) -> Any:
        return getattr(self.module, name, default)


class Module(ModuleType):
    def __getattribute__(self, name: str) -> Any:
        if name == "__dict__":
            return Namespace(self)
        if name in _OURS_IN_A_MODULE or is_ours(name):
            return ModuleType.__getattribute__(self, name)
        return link.get(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _OURS_IN_A_MODULE:
            ModuleType.__setattr__(self, name, value)
        else:
            link.ask("set", self, name, value)

    def __delattr__(self, name: str) -> None:
        link.ask("delete", self, name)

    def __dir__(self) -> Any:
        return link.ask("builtin", "dir", self)

    def __repr__(self) -> str:
        return f"<module {self.__name__!r}>"
