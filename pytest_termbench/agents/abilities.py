"""What a task may offer an agent besides a shell, and which agents can use it."""

from pytest_termbench.agents.protocol import Agent, Assignment
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop


def require_abilities(agent: Agent, assignment: Assignment) -> None:
    """Refuse an agent that would ignore the task's MCP servers or skills."""
    needed = {"mcp": assignment.mcp_servers and "MCP servers", "skills": assignment.skills_dir and "skills"}
    if lacking := [what for name, what in needed.items() if what and name not in getattr(agent, "abilities", ())]:
        name = agent.context.variant.agent
        raise AttemptError(Stop.UNSUPPORTED, f"the agent {name} cannot use the task's {' or '.join(lacking)}")
