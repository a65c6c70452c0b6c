"""Which columns of the node tables are labels, the split and graph ids.

A flag always wins. Without one, a column needs both the usual name and values that fit.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from signa_scale.errors import SignaError, listing, suggestion
from signa_scale.importing.classes import FLAG_VALUES
from signa_scale.importing.options import TableOptions, flag, question
from signa_scale.importing.tables import names
from signa_scale.importing.tables.keys import Key
from signa_scale.importing.tables.table import Table
from signa_scale.importing.values import BRACKETED, MISSING, Sort, canonical, list_mark
from signa_scale.store.graph import Role

PARTS = {
    **dict.fromkeys((*names.PARTS[0], "tr"), Role.TRAIN),
    **dict.fromkeys((*names.PARTS[1], "va"), Role.VALIDATION),
    **dict.fromkeys((*names.PARTS[2], "te"), Role.TEST),
    **dict.fromkeys((*map(str.lower, MISSING), "unlabeled", "unlabelled"), Role.NONE),
}


class Place(NamedTuple):
    """A column of the table whose ids are `key`."""

    key: Key
    column: int

    @property
    def table(self) -> Table:
        return self.key.table

    @property
    def name(self) -> str:
        return self.table.columns[self.column]

    @property
    def sample(self) -> list[str]:
        return self.table.samples[self.column]

    @property
    def sort(self) -> Sort:
        return self.table.sorts[self.column]

    def as_flag(self, option: str) -> str:
        return flag(option, self.table.spelled(self.column))

    def __str__(self) -> str:
        return f"column {self.name} of {self.table.name}"


class Roles:
    def __init__(self, keys: Sequence[Key], options: TableOptions) -> None:
        self._keys = keys
        every = [Place(key, n) for key in keys for n in range(len(key.table.columns))]
        self.places = [place for place in every if place.column != place.key.column]
        self.labels = [self.require(name)[-1] for name in options.label]
        excluded, self.categorical = self._all(options.exclude), self._all(options.categorical)
        # The columns that the user has made features. --include may also name a feature id.
        self.named = self._all([*options.columns, *filter(self.find, options.include)])
        self.texts = self._all(options.text)
        self.named |= self.texts | self.categorical - set(self.labels)
        flagged = {*self.labels, *self._all([n for n in (options.split, options.graph_id) if n])}
        if both := list(self.named & flagged):
            raise SignaError(
                f"The {both[0]} is a label, split or graph id: it cannot be a feature."
            )
        taken = excluded | self.named | flagged
        self._free = [place for place in self.places if place not in taken]
        self.graph_id = self._one("graph_id", options.graph_id, self._called(names.GRAPH_IDS))
        splits = self._called(names.SPLITS) or list(filter(_holds_parts, self._free))
        self.split, self.masks = self._one("split", options.split, splits), self._masks()
        # Beside `x`, `y` is a coordinate.
        has_x = any(not _holds_lists(place) for place in self._called({"x"}))
        label_like = self._called(names.LABELS - ({"y"} if has_x else set()))
        self.labels = self.labels or self._usual_label(label_like, asks=not options.columns)
        label_like += self._called({names.plain(p.name) for p in self.labels if p.table.has_names})
        split_like = [*splits, *self.masks, *self._called(set().union(*names.MASKS))]
        unnamed = [place for place in self.places if place not in self.named]
        groups: dict[str, Collection[Place | None]] = {
            "dropped: in the label file": [p for p in unnamed if p.table.role == "labels"],
            "dropped: not chosen": unnamed if options.columns else excluded - self.named,
            "dropped: named like a label (--label makes it the label)": label_like,
            "dropped: named like a split": split_like,
            "split": [self.split] if self.split else self.masks,
            "graph id": [self.graph_id],
            "label": self.labels,
        }
        # What each column that is no feature is used for. Of several uses, the last counts.
        self.uses = {place: use for use, places in groups.items() for place in places if place}

    def find(self, name: str) -> list[Place]:
        """Every column of that name. Names joined by commas are looked up one by one."""
        numbers = {key: key.table.find(name) for key in self._keys}
        found = [Place(key, n) for key, n in numbers.items() if n is not None and n != key.column]
        if not found and "," in name:
            return [place for part in name.split(",") for place in self.require(part.strip())]
        return found

    def require(self, name: str) -> list[Place]:
        if not (found := self.find(name)):
            hint = suggestion(name, {place.name for place in self.places}) if self.places else ""
            raise SignaError(f"No node table has a column {name}, ids aside. {hint}".strip())
        return found

    def _all(self, given: Sequence[str]) -> set[Place]:
        return {place for name in given for place in self.require(name)}

    def _called(self, usual: Collection[str]) -> list[Place]:
        return [place for place in self._free if names.plain(place.name) in usual]

    def _one(self, option: str, given: str | None, usual: list[Place]) -> Place | None:
        candidates = self.require(given) if given else usual
        if len({place.name for place in candidates}) > 1:
            readings = {place.as_flag(option): "" for place in candidates[:3]}
            if option == "label" and not candidates[0].table.has_names:
                readings["--multilabel"] = "if a row lists several labels"
            raise question(
                f"Which column is the {option.replace('_', ' ')}? The candidates are "
                f"{listing([place.name for place in candidates])}.",
                readings,
            )
        return next(iter(candidates), None)

    def _masks(self) -> list[Place | None]:
        """The 0/1 columns for training, validation and test."""
        bare = [list(filter(_holds_flags, self._called(usual))) for usual in names.PARTS]
        bare = bare if bare[0] and any(bare[1:]) else [[], [], []]
        return [next(iter(self._called(names.MASKS[n]) + bare[n]), None) for n in range(3)]

    def _usual_label(self, label_like: list[Place], asks: bool) -> list[Place]:
        """A label file, or an array or Series of labels, outranks the node tables."""
        if any(place.table.role == "labels" for place in self.places):
            taken = {self.split, self.graph_id, *self.masks}
            given = [p for p in self._free if p.table.role == "labels" and p not in taken]
            candidates = [place for place in given if place in label_like] or given
            if len(candidates) > 1:
                candidates = [p for p in candidates if not _names_the_nodes(p)] or candidates
        else:
            candidates = [place for place in label_like if not _names_the_nodes(place)]
            if asks and not candidates:
                for place in self._free:
                    self._check_last_column(place)
        label = self._one("label", None, candidates)
        return [label] if label else []

    def _check_last_column(self, last: Place) -> None:
        """Without a header, a last column that is unlike the others is often the class."""
        if last.column != len(last.table.columns) - 1 or last.table.has_names:
            return
        others = [place for place in self.places if place.key == last.key][:-1][:50]
        own, *sorts = ("flags" if _holds_flags(p) else p.sort for p in (last, *others))
        may_be_class = own == "text" or (own in ("whole", "flags") and len(others) > 1)
        is_unlike = own not in sorts and not (own == "flags" and "whole" in sorts)
        if may_be_class and is_unlike and len(set(last.sample)) < len(last.sample):
            raise question(
                f"The last {last} has no name, and could be the class.",
                {last.as_flag("label"): "if it is", last.as_flag("include"): "for a feature"},
            )


def _holds_lists(place: Place) -> bool:
    return any(map(BRACKETED.fullmatch, place.sample))


def _holds_flags(place: Place) -> bool:
    return all(canonical(value) in FLAG_VALUES for value in place.sample)


def _holds_parts(place: Place) -> bool:
    """Whether the values are `train`, `val` and `test`, under whatever name."""
    if not place.sample or not all(value.lower() in PARTS for value in place.sample):
        return False
    (counts,) = place.table.count_values([place.column], len(PARTS))
    words = {value.strip().lower() for value in counts} - set(map(str.lower, MISSING))
    return words <= PARTS.keys() and bool(words & names.PARTS[0]) and len(words) > 1


def _names_the_nodes(place: Place) -> bool:
    """Whether nearly every node has a value of its own, as in Gephi's `Label`."""
    if _holds_lists(place) or list_mark(place.sample):
        return False
    known = f"nullif({place.table.text(place.column)}, '')"
    query = f"SELECT count(DISTINCT {known}), count({known}) FROM {place.table.view}"
    distinct, total = place.table.rows(query)[0]
    return bool(total == 0 or (total > 4 and distinct > 0.8 * total))
