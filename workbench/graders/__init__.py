"""Grade one trial."""

from workbench.graders import checks as checks  # importing it registers the checks by name
