"""Programs, and the variables and operators in them."""

from feedline.program.graph.block import Block
from feedline.program.graph.defaults import (
    default_main_program,
    default_startup_program,
    name_scope,
    program_guard,
)
from feedline.program.graph.operator import Gradient, Operator, Role
from feedline.program.graph.program import Program
from feedline.program.graph.variable import Parameter, Variable, grad_name

__all__ = [
    "Block",
    "Gradient",
    "Operator",
    "Parameter",
    "Program",
    "Role",
    "Variable",
    "default_main_program",
    "default_startup_program",
    "grad_name",
    "name_scope",
    "program_guard",
]
