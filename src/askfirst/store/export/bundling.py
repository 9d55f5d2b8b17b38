"""One file of Python from a module and all that it uses of ours, so that an export answers by the very same code."""

import ast
import inspect
import textwrap
from collections.abc import Iterator
from importlib import import_module
from typing import NamedTuple


class _Definition(NamedTuple):
    """A statement at the top of a module, or a method of the class `owner`, with the `names` that it defines."""

    names: set[str]
    node: ast.stmt
    text: str
    owner: str | None = None


def bundle(entry: str, wanted: str) -> str:
    """The source of the class `wanted` of the module `entry`, with every definition that its methods could reach."""
    imports, definitions = dict[str, str](), list[_Definition]()
    docstring = _collect(entry, imports, definitions, set())
    used = {wanted, ".__init__", *(name for one in definitions if one.owner == wanted for name in one.names)}
    kept: list[_Definition] = []
    while len(now := [one for one in definitions if one.names & used and one.owner in {None, *used}]) > len(kept):
        kept = now
        used.update(name for one in kept for name in _names_in(one.node))
    defined = [name for one in kept if not one.owner for name in one.names]
    assert len(defined) == len(set(defined)), "two modules of an export's reader define one name"
    needed = sorted({line for name, line in imports.items() if name in used})
    head = f'"""{docstring}\n"""\n\nfrom __future__ import annotations\n\n' + "\n".join(needed)
    return head + "".join("\n\n" + "\n" * (not one.owner) + one.text for one in kept) + "\n"


def _collect(module: str, imports: dict[str, str], definitions: list[_Definition], seen: set[str]) -> str | None:
    """Add the module's definitions after those of our modules that it imports, and give its docstring."""
    seen.add(module)
    tree = ast.parse(source := inspect.getsource(import_module(module)))
    lines = source.splitlines()

    def text(node: ast.stmt, end: int | None) -> str:
        return "\n".join(lines[_first_line(node) - 1 : end]).rstrip()

    for node in tree.body:
        if isinstance(node, ast.ImportFrom) and (origin := node.module or "").startswith("askfirst"):
            if origin not in seen:
                _collect(origin, imports, definitions, seen)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            start = f"from {node.module} import" if isinstance(node, ast.ImportFrom) else "import"
            imports |= {alias.name: f"{start} {alias.name}" for alias in node.names}
        elif isinstance(node, ast.ClassDef):
            methods = [one for one in node.body if isinstance(one, ast.FunctionDef)]
            end = _first_line(methods[0]) - 1 if methods else node.end_lineno
            node.body = [one for one in node.body if one not in methods]
            definitions.append(_Definition({node.name}, node, text(node, end)))
            definitions += [_Definition({f".{one.name}"}, one, text(one, one.end_lineno), node.name) for one in methods]
        elif isinstance(node, ast.FunctionDef | ast.Assign):
            definitions.append(_Definition(_names_defined_by(node), node, text(node, node.end_lineno)))
    return textwrap.dedent(ast.get_docstring(tree, clean=False) or "").rstrip()


def _first_line(node: ast.stmt) -> int:
    return min(one.lineno for one in (node, *getattr(node, "decorator_list", ())))


def _names_defined_by(node: ast.FunctionDef | ast.Assign) -> set[str]:
    if isinstance(node, ast.FunctionDef):
        return {node.name}
    return {one.id for target in node.targets for one in ast.walk(target) if isinstance(one, ast.Name)}


def _names_in(node: ast.AST) -> set[str]:
    """The global names, and after a dot the attributes, that running the node may look up."""
    inner = list(_run_with(node))
    local = {one.id for one in inner if isinstance(one, ast.Name) and isinstance(one.ctx, ast.Store)}
    local |= {one.arg for one in inner if isinstance(one, ast.arg)}
    names = {one.id for one in inner if isinstance(one, ast.Name)} - local
    return names | {f".{one.attr}" for one in inner if isinstance(one, ast.Attribute)}


def _run_with(node: ast.AST) -> Iterator[ast.AST]:
    """The node and all within it but annotations, which are never run."""
    yield node
    for field, value in ast.iter_fields(node):
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, ast.AST) and field not in ("annotation", "returns"):
                yield from _run_with(child)
