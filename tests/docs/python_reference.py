"""Generates the reference of the Python API, from the public names' signatures and docstrings."""

import enum
import functools
import inspect
import types
import typing

from pydantic import BaseModel

import casereplay
from casereplay import bundle, incident
from casereplay.model.base import Section
from tests.docs.markdown import cell, paragraphs, prose, table

MODULES = (casereplay, incident, bundle)
LINE_LENGTH = 100

# These two classes have other members, which only casereplay itself uses.
PUBLIC_MEMBERS = {"Study": (), "Tools": ("call", "acall", "schemas", "gateway")}


def public_objects(module, is_wanted):
    objects = {name: getattr(module, name) for name in module.__all__}
    return {name: value for name, value in objects.items() if is_wanted(value)}


def public_functions():
    """Returns each public function by its full name."""
    functions = {}
    for module in MODULES:
        for name, function in public_objects(module, inspect.isfunction).items():
            functions[f"{module.__name__}.{name}"] = function
    return functions


def own_classes(annotation):
    """Returns the classes of casereplay that an annotation names, such as `Trial` in `Iterator[Trial]`."""
    if typing.get_origin(annotation) is typing.Annotated:
        return own_classes(typing.get_args(annotation)[0])
    if inspect.isclass(annotation) and annotation.__module__.startswith("casereplay"):
        return [annotation]
    classes = []
    for argument in typing.get_args(annotation):
        classes += own_classes(argument)
    return classes


def result_classes(function):
    return own_classes(typing.get_type_hints(function)["return"])


def type_name(annotation):
    """Returns an annotation as it would be written, without module names and pydantic's constraints."""
    origin = typing.get_origin(annotation)
    arguments = typing.get_args(annotation)
    if annotation is None or annotation is types.NoneType:
        return "None"
    if annotation is Ellipsis:
        return "..."
    if isinstance(annotation, list):
        return "[" + ", ".join(map(type_name, annotation)) + "]"
    if origin is typing.Annotated:
        return type_name(arguments[0])
    if origin is typing.Literal:
        return "Literal[" + ", ".join(map(repr, arguments)) + "]"
    if origin in (typing.Union, types.UnionType):
        return " | ".join(map(type_name, arguments))
    if origin and arguments:
        return f"{origin.__name__}[{', '.join(map(type_name, arguments))}]"
    return getattr(annotation, "__name__", str(annotation))


def _parameter(parameter, hints):
    text = parameter.name
    if parameter.kind is parameter.VAR_POSITIONAL:
        text = f"*{text}"
    if parameter.kind is parameter.VAR_KEYWORD:
        text = f"**{text}"
    if parameter.name in hints:
        text += f": {type_name(hints[parameter.name])}"
    if parameter.default is parameter.empty:
        return text
    if isinstance(parameter.default, str | int | float | tuple | None):
        return f"{text} = {parameter.default!r}"
    return f"{text} = ..."


def _signature(name, function):
    hints = typing.get_type_hints(function)
    parts = []
    for parameter in inspect.signature(function).parameters.values():
        has_star = any(part.startswith("*") for part in parts)
        if parameter.kind is parameter.KEYWORD_ONLY and not has_star:
            parts.append("*")
        if parameter.name != "self":
            parts.append(_parameter(parameter, hints))
    returns = ""
    if function.__name__ != "__init__":
        returns = f" -> {type_name(hints['return'])}"
    line = f"{name}({', '.join(parts)}){returns}"
    if len(line) > LINE_LENGTH:
        line = f"{name}(\n" + "".join(f"    {part},\n" for part in parts) + f"){returns}"
    return f"```python\n{line}\n```"


def link(cls, page=""):
    if issubclass(cls, Section):
        return f"[`{cls.__name__}`](study-file.md)"
    return f"[`{cls.__name__}`]({page}#type-{cls.__name__.lower()})"


def _attributes(cls):
    """Returns the annotation and the description of each public field and property of a class."""
    attributes = {}
    if issubclass(cls, BaseModel):
        for name, field in cls.model_fields.items():
            attributes[name] = (field.annotation, field.description)
    else:
        for name, annotation in typing.get_type_hints(cls).items():
            attributes[name] = (annotation, "")
    for name in getattr(cls, "model_computed_fields", {}):
        field = cls.model_computed_fields[name]
        attributes[name] = (field.return_type, field.description)
    for name, member in vars(cls).items():
        getter = _getter(member)
        if getter:
            attributes[name] = (typing.get_type_hints(getter)["return"], getter.__doc__)
    return {name: value for name, value in attributes.items() if _is_public(cls, name)}


def _getter(member):
    if isinstance(member, property):
        return member.fget
    if isinstance(member, functools.cached_property):
        return member.func
    return None


def _is_public(cls, name):
    if cls.__name__ in PUBLIC_MEMBERS:
        return name in PUBLIC_MEMBERS[cls.__name__]
    return not name.startswith("_")


def _attribute_table(cls):
    rows = []
    for name, (annotation, description) in _attributes(cls).items():
        meaning = cell(description)
        links = [link(other) for other in dict.fromkeys(own_classes(annotation))]
        if links:
            meaning = f"{meaning} See {', '.join(links)}.".strip()
        written_type = type_name(annotation).replace(" | ", " or ")
        rows.append([f"`{name}`", f"`{written_type}`", meaning])
    if not rows:
        return ""
    return table(["attribute", "type", "meaning"], rows)


def _class_section(cls):
    parts = [f"### Type `{cls.__name__}`"]
    docstring = vars(cls).get("__doc__") or ""
    if not docstring.startswith(f"{cls.__name__}("):  # A dataclass with no docstring is given its signature as one.
        parts.append(prose(docstring))
    if issubclass(cls, enum.Enum):
        values = ", ".join(f"`{member.value}`" for member in cls)
        return paragraphs([*parts, f"Its values are {values}."])
    if cls is casereplay.Study:
        parts.append(_signature(cls.__name__, cls.__init__))
    parts.append(_attribute_table(cls))
    for name in PUBLIC_MEMBERS.get(cls.__name__, ()):
        method = vars(cls).get(name)
        if inspect.isfunction(method):
            parts += [_signature(f"{cls.__name__}.{name}", method), prose(method.__doc__)]
    return paragraphs(parts)


def _function_section(name, function):
    parts = [f"### `{name}`", _signature(name, function), prose(function.__doc__)]
    links = [link(cls) for cls in result_classes(function)]
    if links:
        parts.append(f"The result is described under {', '.join(links)}.")
    return paragraphs(parts)


def _documented_classes():
    """Returns the public classes, the classes of all results, and the classes of their attributes, by name."""
    waiting = []
    for module in MODULES:
        waiting += public_objects(module, inspect.isclass).values()
    for function in public_functions().values():
        waiting += result_classes(function)
    classes = set()
    while waiting:
        cls = waiting.pop()
        if cls in classes or issubclass(cls, Section):
            continue
        classes.add(cls)
        for annotation, _ in _attributes(cls).values():
            waiting += own_classes(annotation)
    return sorted(classes, key=lambda cls: (cls.__name__, cls.__module__))


def generate():
    parts = []
    for module in MODULES:
        parts.append(f"## Functions of `{module.__name__}`")
        for name, function in sorted(public_objects(module, inspect.isfunction).items()):
            parts.append(_function_section(f"{module.__name__}.{name}", function))
    parts.append("## Types")
    parts += [_class_section(cls) for cls in _documented_classes()]
    return paragraphs(parts)
