"""Type variables, aliases and forward references by value."""

import sys
import typing
from annotationlib import ForwardRef
from typing import Any, NewType, NoDefault, ParamSpec, TypeAliasType, TypeVar, TypeVarTuple

from offmain._serialization import identity

from ..assignments import AssignmentQueue, Invocation, OptionalValue, Reduced, set_attributes
from ..introspection import classify_module, find_identifiers, is_pickled_by_reference
from .functions import FunctionReducer

TYPE_HINT_TYPES = frozenset({NewType, ParamSpec, TypeAliasType, TypeVar, TypeVarTuple})

_PREFIXES = {TypeVar: "", TypeVarTuple: "*", ParamSpec: "**"}
_VARIANCE_FIELDS = ("covariant", "contravariant", "infer_variance")


def is_importable_hint(hint: Any) -> bool:
    module = sys.modules.get(hint.__module__)
    if type(hint) is NewType:
        return is_pickled_by_reference(hint)
    return classify_module(module) != "dynamic" and getattr(module, hint.__name__, None) is hint


class TypeHintReducer:
    """Only a `type` statement creates values that are evaluated lazily, so the receiver executes one.

    The expressions in that statement are globals, which later assignments bind. So a bound or an alias may
    refer to the class or the alias that it belongs to.
    """

    def __init__(self, queue: AssignmentQueue) -> None:
        self._queue = queue
        self._alias_parameters: dict[int, tuple[TypeAliasType, int]] = {}

    def reduce_hint(self, hint: Any) -> Reduced:
        if (owner := self._alias_parameters.get(id(hint))) is not None:
            return _get_alias_parameter, owner
        # An alias supports no weak reference, so each load creates a new one.
        token = None if type(hint) is TypeAliasType else identity.get_token(hint)
        if type(hint) is NewType:
            self._queue.add(set_attributes, hint, vars(hint).copy())
            return self._queue.drain_after(_get_or_create_new_type, token, hint.__name__)
        if type(hint) is not TypeAliasType and hint.__module__ != "typing":
            return _get_or_create_variable, (token, hint.__module__, type(hint), *_get_arguments(hint))
        values: dict[str, Any] = {}
        is_alias = type(hint) is TypeAliasType
        parameters = hint.__type_params__ if is_alias else (hint,)
        declarations = ", ".join(_declare_parameter(parameter, values) for parameter in parameters)
        name = hint.__name__ if is_alias and hint.__name__.isidentifier() else "_alias"
        value = _declare_value(hint, "__value__", values) if is_alias else None
        source = f"type {name}{f'[{declarations}]' if parameters else ''} = {value}"
        if is_alias:
            self._alias_parameters |= {
                id(parameter): (hint, index) for index, parameter in enumerate(parameters)
            }
        namespace = Invocation(dict, {"__name__": hint.__module__})
        self._queue.add(dict.update, namespace, values)
        return self._queue.drain_after(_get_or_execute, token, source, namespace, name)


def _declare_parameter(parameter: Any, values: dict[str, Any]) -> str:
    prefix = _PREFIXES[type(parameter)]
    declaration: str = prefix + parameter.__name__
    if getattr(parameter, "evaluate_bound", None) is not None:
        declaration += f": {_declare_value(parameter, '__bound__', values)}"
    elif getattr(parameter, "evaluate_constraints", None) is not None:
        declaration += f": (*{_declare_value(parameter, '__constraints__', values)},)"
    if parameter.has_default():
        declaration += f" = {_declare_value(parameter, '__default__', values)}"
    return declaration


def _declare_value(hint: Any, attribute: str, values: dict[str, Any]) -> str:
    """Return an expression for the attribute. It raises `NameError` on the receiver if it does here."""
    name = f"_{hint.__name__ if hint.__name__.isidentifier() else ''}{attribute}"
    try:
        values[name] = OptionalValue(getattr(hint, attribute), f"{attribute} of {hint.__name__}")
    except NameError as error:
        return error.name or name
    return name


def _get_arguments(variable: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    kwargs = {name: getattr(variable, f"__{name}__", None) for name in ("bound", *_VARIANCE_FIELDS)}
    kwargs = {name: value for name, value in kwargs.items() if value is not None}
    if variable.__default__ is not NoDefault:
        kwargs["default"] = variable.__default__
    return (variable.__name__, *getattr(variable, "__constraints__", ())), kwargs


def _get_or_create_variable(
    token: bytes, module_name: str, cls: type, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> object:
    variable = identity.get_or_create(token, lambda: cls(*args, **kwargs), _get_no_signature)
    variable.__module__ = module_name
    return variable


def _get_or_create_new_type(token: bytes, name: str) -> object:
    create: Any = typing.NewType
    return identity.get_or_create(token, lambda: create(name, object), _get_no_signature)


def _get_or_execute(token: bytes | None, source: str, namespace: dict[str, Any], name: str) -> object:
    """Return the alias that `source` defines or, given a `token`, its only type parameter."""

    def execute_statement() -> Any:
        exec(source, namespace)
        return namespace[name]

    if token is None:
        return execute_statement()
    return identity.get_or_create(token, lambda: execute_statement().__type_params__[0], _get_no_signature)


def _get_no_signature(_hint: object) -> None:
    return None


def _get_alias_parameter(alias: TypeAliasType, index: int) -> object:
    return alias.__type_params__[index]


def reduce_forward_reference(queue: AssignmentQueue, functions: FunctionReducer, reference: Any) -> Reduced:
    """It refers to all globals of its module, of which it needs only those that it names."""
    text, source = reference.__forward_arg__, reference.__globals__
    attributes = {
        name: getattr(reference, name)
        for name in (
            "__forward_is_argument__",
            "__forward_is_class__",
            "__forward_module__",
            "__extra_names__",
        )
    }
    if source is not None and (namespace := functions.get_namespace(source)) is not None:
        functions.include_names(namespace, find_identifiers([text]), is_required=False)
        attributes["__globals__"] = namespace
    elif source is not None:
        attributes["__forward_module__"] = source["__name__"]
    queue.add(set_attributes, reference, {"__owner__": reference.__owner__})
    return queue.drain_after(_create_forward_reference, text, attributes)


def _create_forward_reference(text: str, attributes: dict[str, Any]) -> ForwardRef:
    reference = ForwardRef(text)
    set_attributes(reference, attributes)
    return reference
