"""The commands that mend what a page shows, ready to paste into a shell."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from shlex import join
from typing import Any, NamedTuple

from starfeed.control.rejects import CONFLICT, Reject
from starfeed.model.records import Key
from starfeed.model.star import Table
from starfeed.model.values import canonical
from starfeed.operations.replay import is_a_choice

Row = Mapping[str, Any]


class Remedy(NamedTuple):
    when: str
    command: str


def command(*words: object) -> str:
    return join(["starfeed", *map(canonical, words)])


def _about(verb: str, table: Table, key: Key, *flags: object) -> str:
    is_like_a_flag = any(canonical(part).startswith("-") for part in key)
    return command(verb, *flags, *(["--"] if is_like_a_flag else []), table.table, *key)


def retract_at(table: Table, key: Key, at: datetime) -> str:
    return _about("retract", table, key, "--at", at)


def undoing(retraction_ids: Iterable[int]) -> list[Remedy]:
    return [
        Remedy(f"To undo retraction {each}", command("retract", "--undo", each))
        for each in sorted(retraction_ids)
    ]


def _reprocessing(queues: Collection[str]) -> Remedy:
    reprocess = command("reprocess", *(["--queue", *queues] if len(queues) == 1 else []))
    when = "If the model misreads such messages, correct the model"
    return Remedy(when, f"{command('migrate')}\n{reprocess}")


def for_key(table: Table, key: Key, history: Row) -> list[Remedy]:
    remedies = []
    if history["changes"]:
        if queues := {each.queue for each in table.sources if each.queue}:
            remedies.append(_reprocessing(queues))
        remedies.append(Remedy("If none of its records is right", _about("retract", table, key)))
    else:
        remedies.append(loading(table))
    if not table.as_of and not history["erased_at"]:
        remedies.append(Remedy("To blank its values for good", _about("erase", table, key)))
    return remedies


def loading(table: Table) -> Remedy:
    when = "To fill in what no message will bring, from an extract and its time"
    return Remedy(when, command("load", table.table, "--file", "FILE", "--at", "TIME"))


def for_batch(batch: Row, records: Sequence[Row]) -> list[Remedy]:
    remedies = []
    if records:
        flags = "--batch", batch["batch_id"]
        remedies.append(Remedy("If all its records are wrong", command("retract", *flags)))
    if load_id := batch["load_id"]:
        remedies.append(Remedy("If its whole load is wrong", command("retract", "--load", load_id)))
    return remedies + undoing({each for record in records for each in record["retractions"]})


def for_message(number: int, kept: Row | None, records: Sequence[Row]) -> list[Remedy]:
    remedies = []
    if any(not record["retractions"] for record in records):
        remedies.append(Remedy("If the message is wrong", command("retract", "--message", number)))
    if kept and not kept["erased"]:
        remedies.append(_reprocessing([kept["queue"]]))
        saving = command("messages", "show", number, "--body")
        remedies.append(Remedy("To save its exact bytes", f"{saving} > message-{number}"))
    return remedies + undoing({each for record in records for each in record["retractions"]})


def for_reject(reject: Reject) -> list[Remedy]:
    number = reject.envelope.reject_id
    replay, file = command("rejects", "replay", number), f"reject-{number}"
    remedies = []
    if reject.kind != CONFLICT and reject.kind != "expired":
        saving = f"{command('rejects', 'show', number, '--body')} > {file}"
        remedies.append(Remedy("If its body is wrong, save it", saving))
        remedies.append(Remedy("Then correct that file, and load it", f"{replay} --file {file}"))
    if is_a_choice(reject):
        remedies.insert(0, Remedy("To make it win", replay))
    elif reject.kind != "expired":
        remedies.append(Remedy("If its body is right, mend the model or the cause first", replay))
    return [*remedies, Remedy("To give it up", command("rejects", "drop", number))]
