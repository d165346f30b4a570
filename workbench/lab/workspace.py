"""What a prompt lab or a search works on: its baseline, its cases, and their keys in the store."""

from collections.abc import Sequence

from workbench.engine.setup import set_up
from workbench.engine.stale_code import refuse_stale_code
from workbench.formats.cases.dataset import Cases, Dataset
from workbench.lab.revisions import Revisions, known_fingerprint
from workbench.records.case import Case
from workbench.records.hashing import digest
from workbench.records.options import Options
from workbench.records.variant import Variant
from workbench.store.database import Store
from workbench.studies.designs import design_study
from workbench.studies.own_texts import with_own_texts
from workbench.studies.prompt_files import texts_of

SPLIT_NAMES = (("test", "heldout", "holdout"), ("val", "valid", "validation"))
SHARE = 0.3
FEWEST_TO_SPLIT = 8


def held_out_ids(cases: Sequence[Case]) -> set[str]:
    """The `test` split, else the `validation` split, else about 30% of the cases.

    That choice goes by each id alone, so a case does not change sides as the suite grows. A case
    and its rewordings are on one side.
    """
    chosen = _held_out_families(cases)
    return {case.id for case in cases if case.family in chosen}


def _held_out_families(cases: Sequence[Case]) -> set[str]:
    families = dict.fromkeys(case.family for case in cases)
    for names in SPLIT_NAMES:
        marked = {
            c.family for c in cases if "".join(filter(str.isalpha, c.split or "")).lower() in names
        }
        if 0 < len(marked) < len(families):
            return marked
    if len(families) < FEWEST_TO_SPLIT:
        return set()
    draws = {family: int(digest(family), 16) % 10_000 / 10_000 for family in families}
    lowest, *_, highest = sorted(draws, key=draws.__getitem__)
    return {lowest, *(family for family, draw in draws.items() if draw < SHARE)} - {highest}


class Workspace:
    """The inputs, checked and split into working and held-out cases."""

    def __init__(self, cases: Cases, baseline: Variant, name: str, given: Options) -> None:
        refuse_stale_code()
        was_passing = cases.passing if isinstance(cases, Dataset) else ()
        checked = design_study("run", cases, [baseline], given)
        everything = [*checked.cases, *was_passing]
        # Where all that passed is held out, it is checked on confirming.
        self.none_was_passing = checked.none_was_passing or bool(was_passing)
        self.options = checked.options
        baseline = with_own_texts(baseline, checked.cases, self.options)
        self.name, self.baseline, self.original = name, baseline, texts_of(baseline)
        self.setup = setup = set_up(everything, [baseline], given)
        held_out = held_out_ids(everything)
        self.cases = [case for case in everything if case.id not in held_out]
        self.held_out = [c.replace(selected_by=None) for c in everything if c.id in held_out]
        self.redact, info = setup.redact, setup.agents[baseline.name].info
        with Store(self.options.store) as store:
            self.fingerprint = known_fingerprint(store, name, info)
        graded = {
            case.id: [case.content_hash, case.selected_by, [s.key for s in setup.steps[case.id]]]
            for case in self.cases
        }
        basis = [baseline.name, self.fingerprint, graded, given.trials, given.rules]
        # A task's texts are its parameters' defaults, which its source need not show.
        has_texts = baseline.task and self.fingerprint == info.fingerprint
        self.basis = digest([*basis, *([self.original] if has_texts else [])])[:8]
        self.held_out_key = digest(sorted(case.content_hash for case in self.held_out))

    def revisions_in(self, store: Store) -> Revisions:
        return Revisions(store, self.name, self.basis, self.held_out_key)
