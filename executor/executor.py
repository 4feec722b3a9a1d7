"""`Executor.run`: find the plan for a call, or make it, and run it."""

from collections.abc import Mapping, Sequence
from typing import Any

from feedline.executor.compiled import CompiledProgram
from feedline.executor.datasets import RunsDatasets
from feedline.executor.distributed import job
from feedline.executor.opening import open_device
from feedline.executor.places import CPUPlace, Place
from feedline.executor.plan.cache import plans_of
from feedline.executor.plan.feeds import Feed, split_rows
from feedline.executor.plan.fetching import sequence_gradients, with_owners_lods
from feedline.executor.plan.parallel import ParallelPlan
from feedline.executor.plan.plan import Call, Plan, Request
from feedline.executor.scope import Scope, global_scope
from feedline.program.graph import Block, Operator, Program, Variable, default_main_program
from feedline.program.unsupported import NamesWhatItLacks

_SEQUENCES = (list, tuple)  # `list | tuple` would be built anew on every run


class Executor(RunsDatasets, NamesWhatItLacks):
    def __init__(self, place: Place | None = None) -> None:
        self.place = CPUPlace() if place is None else place
        self._device = open_device(self.place)
        self._closed = False

    def run(
        self,
        program: Program | CompiledProgram | None = None,
        feed: Feed | Sequence[Feed] | None = None,
        fetch_list: Any = None,
        feed_var_name: str = "feed",
        fetch_var_name: str = "fetch",
        scope: Scope | None = None,
        return_numpy: bool = True,
        use_program_cache: bool = False,
        return_merged: bool = True,
        use_prune: bool = False,
    ) -> list[Any]:
        """Run `program` once and return private copies of the variables in `fetch_list`.

        A program with a reader takes one batch per place, or raises EOFException. With
        `use_prune`, parameters are updated only if `fetch_list` holds what `minimize` returned.
        """
        if self._closed:
            raise RuntimeError("This Executor was closed. Make a new one.")
        program, scope = program or default_main_program(), scope or global_scope()
        source = program._program if type(program) is CompiledProgram else _program_of(program)
        if not isinstance(scope, Scope):
            raise TypeError(f"scope must be a fluid.Scope(), not {scope!r}.")
        places: tuple[Place, ...] | None = None  # unless it is data parallel
        if isinstance(program, CompiledProgram) and program.is_data_parallel:
            places, scope = program.bind(self.place, scope)
        fetches = _fetch_names(fetch_list)
        owners = {} if return_numpy or not return_merged else sequence_gradients(source, fetches)
        if owners:
            fetches += tuple(owners.values())
        feeds = _as_feeds(feed) if feed else ()
        fed = tuple(feeds[0]) if feeds else ()
        prunes = bool(use_prune and fetches)
        trains = not prunes or _holds_operator(fetch_list)
        plans = plans_of(source)
        key = places, self._device, fetches, fed, trains, prunes, job.current
        plan = plans.by_call.get(key) if plans.version == source.version else None
        if plan is None:
            if not all(isinstance(name, str) for name in fed):
                raise TypeError("The keys of `feed` must be names. Write feed={x.name: ...}.")
            devices = tuple(map(open_device, places or [self.place]))
            block = _copy_declaring(fetches, source, scope)
            plan = _plan(
                Request(block, fed, fetches, devices, trains, prunes, plans.history), places
            )
            plans.add(source.version, key, plan)
        if feeds:
            feeds = _deal(feed, feeds, plan)
        results = plan.run(Call(scope, feeds, return_numpy, return_merged))
        if owners:
            return with_owners_lods(results, owners)
        if return_merged or program is source or isinstance(plan, ParallelPlan):
            return results
        return [[result] for result in results]

    def close(self) -> None:
        self._closed = True


def _plan(request: Request, places: Sequence[Place] | None) -> Plan:
    if job.current is not None:
        from feedline.executor.distributed.plan import LocalPlan, RankPlan

        return RankPlan(request, job.current) if places else LocalPlan(request)
    return ParallelPlan(request) if len(request.devices) > 1 else Plan(request)


def _copy_declaring(fetches: Sequence[str], program: Program, scope: Scope) -> Block:
    """The global block of a copy of the program, with the fetches that only the scope knows."""
    block = program.clone().global_block()
    for name in [name for name in fetches if not block.has_var(name)]:
        if (tensor := scope.find_var(name)) is not None and tensor.array is not None:
            block.create_var(name, tensor.shape(), tensor.array.dtype, persistable=True)
        block.var(name)  # raises, with suggestions
    return block


def _program_of(program: object) -> Program:
    if isinstance(program, CompiledProgram):
        return program._program
    if not isinstance(program, Program):
        raise TypeError(f"Executor.run takes a Program or a CompiledProgram, not {program!r}.")
    return program


def _fetch_names(wanted: Any) -> tuple[str, ...]:
    names: tuple[str, ...] = ()
    for item in wanted if isinstance(wanted, _SEQUENCES) else () if wanted is None else [wanted]:
        if isinstance(item, str):
            names += (item,)
        elif isinstance(item, Variable):
            names += (item.name,)
        elif _holds_operator(item):  # what minimize() returned
            continue
        elif isinstance(item, _SEQUENCES):
            names += _fetch_names(item)
        else:
            raise TypeError(f"fetch_list takes Variables and their names, not {item!r}.")
    return names


def _holds_operator(fetch_list: Any) -> bool:
    if isinstance(fetch_list, _SEQUENCES):
        return any(map(_holds_operator, fetch_list))
    return isinstance(fetch_list, Operator)


def _as_feeds(feed: Feed | Sequence[Feed]) -> Sequence[Feed]:
    feeds: Sequence[Any] = feed if isinstance(feed, _SEQUENCES) else [feed]
    for entry in feeds:
        if not isinstance(entry, Mapping):
            raise TypeError(
                "feed must be a dict from names to values, or a list with such a dict for each "
                f"place, but it holds a {type(entry).__name__}."
            )
        if entry.keys() != feeds[0].keys():
            raise ValueError(f"Every place needs the same feeds: {list(feeds[0])}, {list(entry)}.")
    return feeds


def _deal(feed: object, feeds: Sequence[Feed], plan: Plan) -> Sequence[Feed]:
    places = len(plan.intake.devices)
    if len(feeds) > places:
        raise ValueError(
            f"feed has entries for {len(feeds)} places, but the program runs on {places}. "
            "Give the loader and with_data_parallel the same places."
        )
    if places > 1 and isinstance(feed, Mapping):
        return split_rows(feed, places, plan.intake.fed_state)
    return feeds
