"""What is public keeps working for good, so a change to it must be deliberate.

After adding to it, renew the snapshot with `python -m tests.api.test_public`.
"""

import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import pytest

import feedline

SNAPSHOT = Path(__file__).with_name("public.txt")
# Methods that feedline's own modules call on each other, and that no document offers to users.
INTERNAL = {
    "add",
    "adopt",
    "append",
    "bind",
    "decay",
    "in_role",
    "insert",
    "op",
    "order",
    "part",
    "with_operators",
}


def parameters(function):
    """A signature without annotations, which may change freely."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # a built-in's
        return ""
    plain = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    text = str(inspect.Signature([p for p in plain if p.name != "self"]))
    return re.sub(" at 0x[0-9a-f]+", "", text)  # of a default that is a function


def describe(name, value, described):
    if inspect.ismodule(value) or not callable(value):
        yield name
    elif described.setdefault(value, name) != name:
        yield f"{name} = {described[value]}"
    else:
        yield name + parameters(value)
        for member, method in inspect.getmembers(value) if inspect.isclass(value) else ():
            ours = callable(method) and (getattr(method, "__module__", "") or "").startswith(
                "feedline"
            )
            if ours and member[0] != "_" and member not in INTERNAL:
                yield f"{name}.{member}{parameters(method)}"


def surface():
    paddle = [m.name for m in pkgutil.walk_packages(feedline.paddle.__path__, "feedline.paddle.")]
    names = ["feedline", "feedline.distributed", "feedline.paddle", *paddle]
    described = {}
    for module in (importlib.import_module(name) for name in names if "._" not in name):
        for name in sorted(getattr(module, "__all__", ())):
            yield from describe(f"{module.__name__}.{name}", getattr(module, name), described)


def test_the_public_surface_is_as_recorded():
    assert list(surface()) == SNAPSHOT.read_text().splitlines()


def test_the_surface_for_torch_is_torchs_with_these_additions():
    """It is not in the snapshot, where it would change with torch's version."""
    torch = pytest.importorskip("torch")
    assert feedline.torch.__all__ == ["DataLoader"]
    assert list(describe("DataLoader", feedline.torch.DataLoader, {})) == [
        "DataLoader" + parameters(torch.utils.data.DataLoader),
        "DataLoader.load_state_dict(state_dict)",
        "DataLoader.set_epoch(epoch)",
        "DataLoader.state_dict()",
        "DataLoader.stats()",
    ]


if __name__ == "__main__":
    SNAPSHOT.write_text("".join(f"{line}\n" for line in surface()))
