"""The plans of each program, for as long as it lives and they fit a budget."""

from weakref import WeakKeyDictionary

from feedline.executor.plan.plan import Plan
from feedline.executor.plan.setting import History
from feedline.program.graph import Program

MAX_BYTES = 256 << 20  # for a program's plans; the newest is kept whatever its size


class Plans:
    def __init__(self) -> None:
        self.history = History()
        self.version = -1  # of the program, which they were made for
        self.by_call: dict[object, Plan] = {}

    def add(self, version: int, key: object, plan: Plan) -> None:
        """Make room by dropping those of an earlier version, or those unused for longest."""
        kept = list(self.by_call.items()) if version == self.version else []
        kept.sort(key=lambda entry: entry[1].last_run)
        excess = plan.nbytes + sum(each.nbytes for _, each in kept) - MAX_BYTES
        while kept and excess > 0:
            excess -= kept.pop(0)[1].nbytes
        self.by_call, self.version = dict([*kept, (key, plan)]), version


_plans: WeakKeyDictionary[Program, Plans] = WeakKeyDictionary()


def plans_of(program: Program) -> Plans:
    return _plans.get(program) or _plans.setdefault(program, Plans())
