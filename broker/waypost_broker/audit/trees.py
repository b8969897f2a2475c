"""Finds the trees of tasks that nothing needs any more, a level of many trees at a time."""

from dataclasses import dataclass, field

from waypost_broker import clock
from waypost_broker.audit import history
from waypost_broker.audit.retention import DONE, Tasks, approvals_of, by_name, keyed
from waypost_broker.store import sets
from waypost_broker.store.rows import EffectRow, TaskRow
from waypost_broker.store.sets import Name
from waypost_broker.store.store import Store
from waypost_broker.tools import effects
from waypost_broker.tools.policy import MADE_UP

_TASKS_AT_ONCE = 2048
"""Unless one tree has more. They go in one statement, for which other changes wait on SQLite."""


class TooMany(Exception):
    """Ask for fewer trees."""


@dataclass
class Tree:
    tasks: list[TaskRow] = field(default_factory=list)
    keys: list[EffectRow] = field(default_factory=list)
    """The business keys that would be forgotten with it."""
    is_needed: bool = False


async def spent_trees(store: Store, roots: list[TaskRow], key_seconds: float | None) -> list[Tree]:
    level, room = by_name(roots), _TASKS_AT_ONCE if len(roots) > 1 else None
    tree_of = {name: Tree() for name in level}
    trees = list(tree_of.values())
    while level:
        for name in await _needed(store, level):
            tree_of[name].is_needed = True
        # A repeat needs the first call's row as well as the ledger's, so the two go together.
        for effect in await sets.rows(store, EffectRow, "wanted_effects", keyed(level)):
            _weigh_key(tree_of[effect.tenant, effect.task_id], effect, key_seconds)
        parents = {name: task for name, task in level.items() if not tree_of[name].is_needed}
        for name, task in parents.items():
            tree_of[name].tasks.append(task)
        names = await _children(store, parents, room)
        if room and len(tree_of) + len(names) > room:
            raise TooMany
        # A run that goes on from a failed one names tasks of that one, which are not its own.
        children = await sets.rows(store, TaskRow, "wanted_tasks", names)
        level = by_name(task for task in children if (task.tenant, task.parent_id) in parents)
        tree_of |= {name: tree_of[task.tenant, task.parent_id] for name, task in level.items()}
    return [tree for tree in trees if not tree.is_needed]


async def _needed(store: Store, tasks: Tasks) -> set[Name]:
    needed = {name for name, task in tasks.items() if task.erased != DONE}
    needed |= await sets.found(store, "with_records_past_floor", tasks, kind="task")
    # The run that goes on from a failed one has its tasks among its own nodes.
    needed |= await sets.found(store, "with_next_runs", _runs(tasks))
    # A check of any call's record looks for the key's row, also after the key has passed to another.
    needed |= await sets.found(store, "with_key_records_past_floor", keyed(tasks))
    entries = {(entry.tenant, entry.approval_id): entry for entry in await approvals_of(store, tasks)}
    recent = await sets.found(store, "with_records_past_floor", entries, kind="approval")
    for name, entry in entries.items():
        if entry.state == "pending" or name in recent:
            needed.add((entry.tenant, entry.task_id))
    return needed


def _weigh_key(tree: Tree, effect: EffectRow, key_seconds: float | None) -> None:
    is_done = effect.state == effects.DONE
    if effect.state == effects.FREE or (is_done and effect.business_key.startswith(MADE_UP)):
        return
    if is_done and key_seconds is not None and effect.updated_at < clock.after(-key_seconds):
        tree.keys.append(effect)
    else:
        tree.is_needed = True


async def _children(store: Store, parents: Tasks, limit: int | None) -> set[Name]:
    names = await sets.found(store, "wanted_children", parents, limit=limit)
    for tenant, detail in await sets.fetch(store, "wanted_node_details", _runs(parents)):
        names.add((tenant, history.read_detail(detail).child_id))
    return names


def _runs(tasks: Tasks) -> list[Name]:
    return [name for name, task in tasks.items() if task.flow_version]
