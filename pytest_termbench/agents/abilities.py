"""What a task may offer an agent besides a shell, and which agents can use it.

An agent lists what it can use in `abilities`: `skills`, and `mcp` for every transport or `mcp:TRANSPORT` for one.
"""

from pytest_termbench.agents.protocol import Agent, Assignment
from pytest_termbench.agents.scripted import NoopAgent, ReferenceAgent, ScriptedAgent
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop

_EXEMPT = (NoopAgent, ReferenceAgent, ScriptedAgent)
"""They play a known answer, which reaches a server or a skill by its own commands if at all."""


def require_abilities(agent: Agent, assignment: Assignment) -> None:
    """Refuse an agent that would ignore the task's MCP servers or skills."""
    if isinstance(agent, _EXEMPT):
        return
    abilities = tuple(getattr(agent, "abilities", ()))
    lacking = [
        f"MCP server {server.name} ({server.transport})"
        for server in assignment.mcp_servers
        if "mcp" not in abilities and f"mcp:{server.transport}" not in abilities
    ]
    if assignment.skills_dir and "skills" not in abilities:
        lacking.append("skills")
    if lacking:
        name = agent.context.variant.agent
        remedy = getattr(agent, "abilities_remedy", 'A class that can says so with `abilities = ("mcp", "skills")`')
        message = f"the agent {name} cannot use the task's {' or '.join(lacking)}. {remedy}"
        raise AttemptError(Stop.UNSUPPORTED, message.removesuffix(". "))
