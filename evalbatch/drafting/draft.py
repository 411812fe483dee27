"""`init`: drafts a suite for an export, or asks where its replies are."""

import os
import re
from pathlib import Path

from evalbatch.arguments import Inputs, StrPath, as_patterns
from evalbatch.drafting.columns import choose_columns
from evalbatch.drafting.fields import fields_of
from evalbatch.drafting.proposals import Proposal
from evalbatch.drafting.questions import example, question
from evalbatch.drafting.rules import as_yaml, rule_lines
from evalbatch.drafting.sampling import Settings, read_documents
from evalbatch.drafting.search import find_proposals
from evalbatch.drafting.trial import Trial, try_out
from evalbatch.drafting.turns import conversation_key
from evalbatch.errors import EvalbatchError, InputError, without_passwords
from evalbatch.logs.formats import NOT_LOGS
from evalbatch.store.addresses import address_of
from evalbatch.store.files import refuse_to_replace, replacing
from evalbatch.suite import load_suite
from evalbatch.text.masking import Masker
from evalbatch.words import plural

_KEY_WITH_A_FLAG = re.compile(r"(`|^)input\.(format|records|reply|messages|file_type|group_by|roles)\b\1")


def init(
    inputs: Inputs,
    *,
    out: StrPath = "suite.yaml",
    format: str | None = None,
    records: str | None = None,
    reply: str | None = None,
    file_type: str | None = None,
    group_by: str | None = None,
    roles: dict[str, str] | None = None,
    force: bool = False,
) -> str:
    """Write the suite, and return the lines that say what was found. `reply` may also be a transcript's path."""
    patterns, path = as_patterns(inputs), address_of(out)
    refuse_to_replace(path, force)
    options: Settings = {"format": format, "records": records, "reply": reply, "file_type": file_type}
    options |= {"group_by": group_by, "roles": roles}
    given = {key: value for key, value in options.items() if value is not None}
    try:
        proposal, trial = _settle(patterns, given)
    except EvalbatchError as error:
        # There is no suite yet, so its keys are this command's flags.
        message = _KEY_WITH_A_FLAG.sub(lambda key: f"--{key[2]}".replace("_", "-"), str(error))
        message = message.replace("--messages", "--reply")
        raise type(error)(message) from None
    folder = path.resolve().parent if isinstance(path, Path) else Path.cwd()
    with replacing(path) as temporary:
        temporary.write_bytes(_suite_text(patterns, folder, proposal, trial).encode())
        return _findings(proposal.settings, trial, temporary)


def _settle(patterns: list[str], given: Settings) -> tuple[Proposal, Trial]:
    names_a_log = given.get("format", "table") not in NOT_LOGS
    if names_a_log and "reply" in given:
        raise EvalbatchError("A log format knows where its replies are. Pass only one of --format and --reply.")
    documents = read_documents(given, patterns)
    found = find_proposals(documents, given)
    is_taken_on_trust = not found and (names_a_log or "reply" in given)
    if is_taken_on_trust:  # a path that is not among the fields may still be there, as `turns[-1]` is
        found = [Proposal(_as_settings(given), fields_of(documents.records), [])]
    if len(found) != 1 or not found[0].is_enough:
        raise InputError(question(found, documents, given, patterns))

    proposal = found[0]
    if "filter" not in proposal.settings:
        proposal.settings.update({key: given[key] for key in ("group_by", "roles") if key in given})
    try:
        return proposal, try_out(proposal, patterns)
    except InputError as error:
        remedy = "No suite was written."
        if is_taken_on_trust:
            unaided = {key: value for key, value in given.items() if key not in ("reply", "format")}
            hints = question(find_proposals(documents, unaided), documents, unaided, patterns)
            remedy = "Leave out --format." if names_a_log else hints
        elif "records" in proposal.settings and len(documents.records) > 1:
            remedy = "If some files hold no replies, name only the others."
        raise InputError(f"{error} {remedy}") from None


def _as_settings(given: Settings) -> Settings:
    is_transcript = given.get("format") == "messages"
    return {"messages" if key == "reply" and is_transcript else key: value for key, value in given.items()}


def _suite_text(patterns: list[str], folder: Path, proposal: Proposal, trial: Trial) -> str:
    columns = choose_columns(proposal, trial.fields)
    settings: Settings = proposal.settings | {
        key: value for key, value in (("id", columns.id), ("columns", columns.lifted)) if value
    }
    places = [without_passwords(_from_folder(pattern, folder)) for pattern in patterns]
    name = re.sub(r"[^A-Za-z0-9]+", "-", Masker().text(Path(places[0]).name).partition(".")[0]).strip("-")
    lines = [
        "# A draft. Its rules describe what the replies are like: change them to what they should be.",
        f"name: {as_yaml(name or 'replies')}",
        "input:",
        f"  path: {as_yaml(places[0] if len(places) == 1 else places)}  # relative to this file",
        *(f"  {key}: {as_yaml(value)}" for key, value in settings.items()),
        *(f"  # {line}" for line in _how_to_group(proposal, trial)),
        f"segments: {as_yaml(columns.segments)}  # the summary splits failures by these columns",
        f"show: {as_yaml(columns.shown)}  # these columns are printed beside each failure",
        *rule_lines(trial, columns, proposal.settings.get("format", "table")),
        "# With a gate, the exit code is 1 when it fails.",
        "# gates:",
        "#   - {min_pass_rate: 0.95}",
    ]
    return "\n".join([*lines, ""])


def _how_to_group(proposal: Proposal, trial: Trial) -> list[str]:
    opening = "For a row for each conversation,"
    if key := proposal.could_group_by:
        return [f"{opening} with `format: messages` and `group_by: {key}`, run init again with --group-by {key}"]
    can_be_grouped = "format" in proposal.settings and "group_by" not in proposal.settings
    key = conversation_key(trial.fields) if can_be_grouped else None
    return [f"{opening} take the # off the next line.", f"group_by: {as_yaml(key)}"] if key else []


def _from_folder(pattern: str, folder: Path) -> str:
    if "://" in pattern or pattern.startswith("~") or Path(pattern).is_absolute():
        return pattern
    return Path(os.path.relpath(Path(pattern).absolute(), folder)).as_posix()


def _findings(settings: Settings, trial: Trial, path: Path) -> str:
    suite = load_suite(path)
    count = f"{len(trial.outcomes):,}"
    count += "" if trial.is_whole else " in a sample from the start; the input has more"
    count += f", at {settings['records']}" if "records" in settings else ""
    count += f", grouped by {settings['group_by']}" if "group_by" in settings else ""
    count += f" ({plural(trial.left_out, 'other')} left out)" if trial.left_out else ""
    outcomes = sorted(trial.outcomes.value_counts().rows(), key=lambda row: (-row[1], row[0]))
    if settings.get("format") == "messages":
        reply = "the last assistant turn of each conversation"
    else:
        reply = settings.get("reply", "the text of each model call")
    reply += f", where {settings['filter']}" if "filter" in settings else ""
    findings = {
        "Format": suite.input.format,
        "Records": count,
        "Outcomes": ", ".join(f"{rows:,} {outcome}" for outcome, rows in outcomes),
        "Reply": reply,
        "Example": example(trial.replies.to_list()),
        "Segments": ", ".join(suite.segments) or "none",
        "Rules": ", ".join(rule.name for rule in suite.rules),
    }
    return "\n".join(f"{label + ':':<10}{text}" for label, text in findings.items())
