"""Looks for the records of an export: its documents, the lists inside them, or members keyed by id."""

from dataclasses import replace

from evalbatch.drafting.fields import Field, lists_by_id, objects_in, rows_by_id
from evalbatch.drafting.names import Meaning
from evalbatch.drafting.proposals import Level, Proposal, as_turns, by_field, by_log_format
from evalbatch.drafting.replies import TAKE
from evalbatch.drafting.sampling import SAMPLE_ROWS, Documents, Record, Settings
from evalbatch.values.paths import parse_path


def find_proposals(documents: Documents, given: Settings) -> list[Proposal]:
    """The likeliest of those that agree with what the user has `given`."""
    found = _search(Level(documents, given, documents.records, given.get("records"), documents.is_lone))
    file_type = {"file_type": documents.file.file_type} if documents.file.file_type else {}
    return [replace(each, settings=each.settings | file_type) for each in found]


def _search(level: Level) -> list[Proposal]:
    log = by_log_format(level)
    # A document that is too large to read here needs a path to its records.
    is_cut = level.is_lone and level.documents.are_cut
    if log and log.is_enough and not is_cut:
        return [log]

    if turns := as_turns(level):
        return [turns]
    own = by_field(level)
    if any(each.obstacle for each in own):
        return own
    # Records that have a reply of their own are not wrappers, but a lone document may be both.
    may_be_a_wrapper = level.is_lone and "reply" not in level.given
    if len(own) == 1 and own[0].is_enough and not may_be_a_wrapper:
        return own

    can_enter = level.documents.file.is_json and "records" not in level.given
    inner = _in_fields(level) if can_enter else []
    keyed = _keyed_by_id(level, rivals=inner) if can_enter and level.is_lone else []
    if keyed:
        return keyed + [each for each in own + inner if each.is_likely and not _is_inside(each, keyed)]

    direct = [each for each in own if not each.is_first_of_several]
    if level.is_lone and any(each.is_likely for each in direct + inner):
        # Not, say, the document's description.
        direct, inner = ([each for each in found if each.is_likely] for found in (direct, inner))
    if log and not any(each.is_enough for each in direct + inner):
        return [replace(log, verdict=TAKE)]  # a log in which every call failed
    return direct + inner if inner else own


def _below(level: Level, records: list[Record], path: str) -> Level:
    return Level(level.documents, level.given, records[:: len(records) // SAMPLE_ROWS | 1], path)


def _in_fields(level: Level) -> list[Proposal]:
    """Those whose records are a log's in some field, or the elements of some list."""
    found: list[Proposal] = []
    logs: list[Field] = []
    for field in level.fields:
        is_given = field.meaning in (Meaning.CONTEXT, Meaning.EXPECTED)
        if field.list_path or field.is_transcript or any(map(field.is_inside, logs)):
            continue
        if not (records := objects_in(field)) or (is_given and len(field.values) > 1):
            continue
        below = _below(level, records, _path_of(field, level))
        if all(isinstance(value, dict) for value in field.values):
            log = by_log_format(below)
            if log and log.replies and log.is_enough and not level.documents.are_cut:
                found.append(log)
                logs.append(field)
        elif field.mostly_of(list) and (len(records) > len(field.present) or level.documents.is_lone):
            found += [each for each in _search(below) if each.verdict.is_first_rank or not is_given]
    if level.formats and not level.is_lone and not level.given:
        # The lists in a log's records are their parts, such as the chunks of a stream.
        found = [each.asking() for each in found]
    best = [each for each in found if each.verdict.is_first_rank] or found
    return list({str(each.settings): each for each in best}.values())


def _path_of(field: Field, level: Level) -> str:
    """As `input.records` takes it."""
    path = f"{level.path.removesuffix('[*]')}[*].{field.path}".replace(".[", "[") if level.path else field.path
    return path.replace("[0]", "[*]")  # a list of one may be longer further on


def _keyed_by_id(level: Level, rivals: list[Proposal]) -> list[Proposal]:
    """Those whose records are the members of an object, unless a rival has a higher rank."""
    holders: list[Field] = []
    found = []
    for field in [Field("", (), level.records), *level.fields]:
        if any(not holder.path or field.is_inside(holder) for holder in holders):
            continue
        rows, steps = (rows, "[*]") if (rows := rows_by_id(field)) else (lists_by_id(field), "[*][*]")
        if rows:
            holders.append(field)
            found += _search(_below(level, rows, field.path + steps))
    if any(each.verdict.is_first_rank for each in rivals):
        return [each for each in found if each.verdict.is_first_rank]
    # Bare texts are offered only if they are all that the document holds.
    return [each for each in found if each.is_likely or each.settings == {"records": "[*]", "reply": "value"}]


def _is_inside(proposal: Proposal, keyed: list[Proposal]) -> bool:
    """Whether it would take a part of one of those records for the whole input."""
    path = proposal.settings.get("records") or (proposal.field and proposal.field.path)
    holders = [parse_path(each.settings["records"].partition("[*]")[0] + "[*]")[:-1] for each in keyed]
    return not path or any(parse_path(path)[: len(holder)] == holder for holder in holders)
