"""A prompt lab's texts: the draft, the revisions, the winner and its prompt file."""

from pathlib import Path

from workbench.formats.cases.dataset import Cases
from workbench.formats.files import read_text, write_text
from workbench.lab.drafts import Drafts
from workbench.lab.revisions import (
    Revision,
    add_saved,
)
from workbench.lab.suggestion import (
    close_suggestion,
    read_suggestion,
)
from workbench.lab.workspace import Workspace
from workbench.project import StrPath, project_root
from workbench.records.errors import InputError
from workbench.records.options import Options
from workbench.records.variant import Variant
from workbench.store.database import Store
from workbench.studies.prompt_files import (
    PromptFile,
    Texts,
    as_yaml,
    edited,
    prompt_file,
)


class Editing(Workspace):
    """The part of `Iteration` that draws no trial."""

    def __init__(self, cases: Cases, baseline: Variant, name: str, given: Options) -> None:
        super().__init__(cases, baseline, name, given)
        self._drafts = Drafts(self)
        self.draft = self._known(self._drafts.read())
        self.reload()

    def reload(self) -> None:
        """Take in what the store has gained."""
        with Store(self.options.store) as store:
            self.revisions = self.revisions_in(store)
            self.suggestion = read_suggestion(store, self.name)

    def edit(self, texts: Texts) -> None:
        """Change the draft. It is kept at once, though it may not be fit to run yet.

        Args:
            texts: New texts by name, such as `system`. `draft` has all the names.
        """
        if texts.keys() - self.original.keys():
            edited(self.baseline, texts, "draft")  # refuses the unknown name
        self.draft = {**self.draft, **texts}
        self._drafts.write(self.draft)

    def overwrite(self, texts: Texts) -> None:
        """As `edit`, but a draft that would be lost by it joins `earlier_drafts`.

        Args:
            texts: New texts by name.
        """
        draft = self.draft
        is_lost = any(draft[k] not in (self.original[k], texts.get(k, draft[k])) for k in draft)
        if is_lost and not self._is_kept(draft):
            self._drafts.set_aside(draft)
        self.edit(texts)

    def restore(self, revision: str | None = None) -> None:
        """Make the draft a revision's texts.

        Args:
            revision: Its name. By default, the baseline's texts are taken.
        """
        self.overwrite(self.texts_of(revision))

    def texts_of(self, revision: str | None) -> dict[str, str]:
        """A revision's texts, by name.

        Args:
            revision: Its name; None for the baseline.
        """
        return self._known(self.revisions[revision].texts if revision else {})

    @property
    def earlier_drafts(self) -> dict[str, dict[str, str]]:
        """Drafts that were replaced before they ran, the newest first, each under a key."""
        known = [self.original, self.draft, *(r.texts for r in self.revisions.all.values())]
        seen = [self.redact(self._known(texts)) for texts in known]
        found: dict[str, dict[str, str]] = {}
        for key, edits in self._drafts.earlier.items():
            if (texts := self._known(edits)) not in seen:
                seen.append(found.setdefault(key, texts))
        return found

    @property
    def tried(self) -> Revision | None:
        """The revision that the draft is the same as."""
        texts = self.redact(self.draft)
        return next((r for r in self.revisions.current if r.texts == texts), None)

    def variant_of(self, revision: str) -> Variant:
        """The baseline with a revision's texts.

        Args:
            revision: Its name.
        """
        return edited(self.baseline, self.texts_of(revision), revision)

    @property
    def variant(self) -> Variant:
        """The winner; the baseline while no revision has gained on it."""
        winner = self.revisions.winner
        return self.variant_of(winner) if winner else self.baseline

    def prompt_file(self, path: StrPath, revision: str | None = None) -> PromptFile:
        """What `save` would write, and what would be lost by it.

        Args:
            path: As in `save`.
            revision: As in `save`.
        """
        name, target = revision or self._winner(), project_root() / Path(path).expanduser()
        file = prompt_file(target, name, self.texts_of(name), self.original)
        if not target.is_file():
            return file
        now = read_text(target)
        earlier = [self.revisions[r] for r, saved in self.revisions.saved if saved == str(target)]
        is_ours = now == file.text or any(
            now in (*r.texts.values(), as_yaml(r.name, self._known(r.texts), self.original))
            for r in earlier
        )
        return file if is_ours else file._replace(overwrites=now)

    def save(self, path: StrPath, revision: str | None = None, *, overwrite: bool = False) -> Path:
        """Make a revision the winner, and write it to a prompt file.

        Args:
            path: The file, under the project's root. A .yaml file holds every text, and any other
                the one text that changed.
            revision: Its name. By default, the winner so far.
            overwrite: Replace a file even if it holds text that this lab did not write.
        """
        file = self.prompt_file(path, revision)
        if file.overwrites is not None and not overwrite:
            raise InputError(
                f"{path} holds text that this lab did not write. Choose another name, or pass "
                "overwrite=True."
            )
        write_text(file.path, file.text)
        with Store(self.options.store) as store:
            add_saved(store, self.name, file.revision, str(file.path))
        self.reload()
        return file.path

    def close_suggestion(self) -> None:
        """Drop `suggestion`, once it is accepted or rejected."""
        with Store(self.options.store) as store:
            close_suggestion(store, self.name)
        self.suggestion = None

    def _is_kept(self, draft: Texts) -> bool:
        kept = (*self._drafts.earlier.values(), *(r.texts for r in self.revisions.all.values()))
        return self.redact(draft) in [self._known(texts) for texts in kept]

    def _winner(self) -> str:
        if self.revisions.winner is None:
            raise InputError("No revision has gained on the baseline yet. Name the one you mean.")
        return self.revisions.winner

    def _known(self, texts: Texts) -> dict[str, str]:
        """The baseline may have gained or lost a tool since the texts were stored."""
        return {key: texts.get(key, text) for key, text in self.original.items()}
