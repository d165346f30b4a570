"""The prompt lab's Save button, which asks before it saves a loser or replaces the user's text."""

from markupsafe import Markup

from workbench.lab.advice import against_saving, how_to_use
from workbench.lab.iteration import Iteration
from workbench.studies.prompt_files import PromptFile
from workbench.views.templating import macros


class SaveControl:
    def __init__(self, iteration: Iteration) -> None:
        self._iteration = iteration
        self._asked: tuple[PromptFile, str] | None = None
        """The file and the doubt that the user is being asked about."""

    def check(self, path: str, revision: str | None, *, is_answer: bool) -> PromptFile | None:
        """The file to save; None if the user must be asked. A yes holds only for what was shown."""
        shown, self._asked = self._asked, None
        file = self._iteration.prompt_file(path.strip(), revision)
        doubt = against_saving(self._iteration.revisions.standing(file.revision))
        if (doubt or file.overwrites is not None) and not (is_answer and shown == (file, doubt)):
            self._asked = file, doubt
        return None if self._asked else file

    def save(self, file: PromptFile) -> str:
        """Returns what to tell the user."""
        self._iteration.save(file.path, file.revision, overwrite=True)
        usage = how_to_use(file.path, file.holds, self._iteration.baseline)
        return f"Saved {file.revision}. It is now lab.variant.\n{usage}"

    def cancel(self) -> None:
        self._asked = None

    def draw_question(self) -> Markup:
        html: Markup = macros("lab").save_question(*self._asked) if self._asked else Markup()
        return html
