"""python -m tests.lowest: pip constraints that hold each dependency at its declared minimum."""

import re
import tomllib
from pathlib import Path


def constraints():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    extras = (each for name, each in project["optional-dependencies"].items() if name != "test")
    declared = [requirement for each in (project["dependencies"], *extras) for requirement in each]
    floors = (re.match(r"([\w.-]+)>=([\d.]+)", requirement) for requirement in declared)
    return sorted({f"{floor[1]}=={floor[2]}" for floor in floors if floor})


if __name__ == "__main__":
    print(*constraints(), sep="\n")
