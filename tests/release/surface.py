"""What programs can rely on: flags, public names and plugins. Run it to print them."""

import importlib
import inspect
import json
from importlib.metadata import entry_points

MODULES = ("mincontext", "mincontext.plugin", "mincontext.evaluators", "mincontext.otel")


def surface():
    """One line for each promise, so that those of a release are a subset of all later ones."""
    [script] = entry_points(group="console_scripts", name="mincontext")
    return sorted({*_flags(script.load(), "mincontext"), *_names(), *_plugins()})


def _flags(command, name):
    yield name
    for parameter in command.params:
        if parameter.param_type_name == "option":
            for flag in (*parameter.opts, *parameter.secondary_opts):
                yield f"{name} {flag}{'' if parameter.is_flag else ' VALUE'}"
                for choice in getattr(parameter.type, "choices", ()):
                    yield f"{name} {flag} {choice}"
    for inner in command.list_commands(None) if hasattr(command, "list_commands") else ():
        yield from _flags(command.get_command(None, inner), f"{name} {inner}")


def _names():
    for module in map(importlib.import_module, MODULES):
        own = [
            n for n, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__
        ]
        for name in getattr(module, "__all__", [n for n in own if not n.startswith("_")]):
            yield from _members(getattr(module, name), f"{module.__name__}.{name}")


def _members(value, name):
    yield name
    if inspect.isclass(value):
        for owner in (base for base in value.__mro__ if base.__module__.startswith("mincontext")):
            for member in {*vars(owner), *inspect.get_annotations(owner)}:
                if not member.startswith(("_", "model_")):
                    method = inspect.getattr_static(value, member, None)
                    yield from _members(getattr(method, "__func__", method), f"{name}.{member}")
    is_constructed = inspect.isclass(value) and not issubclass(value, BaseException)
    if inspect.isfunction(value) or is_constructed:
        for place, parameter in enumerate(inspect.signature(value).parameters.values()):
            if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
                yield f"{name}(argument {place} is {parameter.name})"
            if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                yield f"{name}({parameter.name}=)"
                if parameter.default is not parameter.empty:
                    yield f"{name}({parameter.name} is optional)"


def _plugins():
    for group in ("predicates", "importers", "exporters", "providers", "triggers"):
        yield from (f"{group}: {each.name}" for each in entry_points(group=f"mincontext.{group}"))


if __name__ == "__main__":
    print(json.dumps(surface(), indent=0))
