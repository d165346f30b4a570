"""The one agent of an experiment that a check is about."""

from pathlib import Path

from workbench.formats.files import read_text
from workbench.models.providers import provider_of
from workbench.project import project_root
from workbench.records.errors import InputError, suggest
from workbench.records.variant import Variant
from workbench.studies.experiment_file import Experiment
from workbench.studies.prompt_files import load_prompt


def chosen_agent(
    experiment: Experiment, variant: str | None = None, model: str = "", system_file: str = ""
) -> Variant:
    """The named variant, or the first; with another model or system prompt if one is given."""
    variants = {own.name: own for own in experiment.variants}
    if variant and variant not in variants:
        raise InputError(f"There is no variant {variant!r}. {suggest(variant, variants)}")
    agent = variants[variant] if variant else experiment.variants[0]
    if system_file:
        agent = _with_prompt(agent, project_root() / system_file)
    if model and agent.temperature is not None and not provider_of(model).takes_temperature:
        agent = agent.replace(temperature=None)  # it was a setting of the model that is replaced
    return agent.replace(model=model) if model else agent


def _with_prompt(agent: Variant, path: Path) -> Variant:
    text = read_text(path).replace("\r\n", "\n").strip()
    if path.suffix in (".yaml", ".yml") and text.startswith("name:"):  # saved by a prompt lab
        return load_prompt(path, agent).replace(name=agent.name)
    return agent.replace(system=text)
