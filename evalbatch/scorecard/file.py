"""The scorecard file: sorted block YAML with no timestamps, so that its diff shows just what changed."""

import io
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from evalbatch.errors import EvalbatchError, refuse_newer_format
from evalbatch.hashes import data_hash
from evalbatch.store.addresses import address_of
from evalbatch.store.files import write_atomically

FORMAT_VERSION = 3
_HEADER = "# Written by `evalbatch scorecard update`. Commit it, and do not edit it.\n"

Card = dict[str, Any]


class Edited(EvalbatchError):
    """The file is not as `update` wrote it."""


def _yaml() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style, yaml.width = False, 10_000
    yaml.representer.ignore_aliases = lambda _: True
    return yaml


def write_card(path: Path, card: Card) -> None:
    card = card | {"format_version": FORMAT_VERSION}
    text, yaml = io.StringIO(), _yaml()
    # YAML would read some unescaped characters, such as U+0085, as line breaks.
    yaml.allow_unicode = json.dumps(card, ensure_ascii=False).isprintable()
    yaml.dump(card | {"checksum": data_hash(card)}, text)
    write_atomically(path, (_HEADER + text.getvalue()).encode())


def read_card(path: Path) -> Card:
    try:
        card = _yaml().load(address_of(path).read_bytes())
    except OSError as error:
        raise EvalbatchError(f"Cannot read the scorecard {path}: {error.strerror}.") from None
    except (YAMLError, ValueError):
        card = None
    if isinstance(card, dict):
        refuse_newer_format(path, card.get("format_version"), FORMAT_VERSION)
    with suppress(TypeError):  # keys that an edit left of mixed types cannot be sorted
        if isinstance(card, dict) and card.pop("checksum", None) == data_hash(card):
            return card
    raise Edited(f"{path} is not a scorecard as `scorecard update` wrote it: it is empty, edited or of another kind.")
