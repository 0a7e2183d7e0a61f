"""How an agent on the host acts in a workspace. Models and scripted answers take this same path."""

from pytest_termbench.agents.protocol import Assignment
from pytest_termbench.values.attempt import Call
from pytest_termbench.values.errors import WorkspaceDestroyedError
from pytest_termbench.workspace.protocol import Workspace


def has_acted(assignment: Assignment) -> bool:
    """Say whether the agent may have done anything in the workspace, on an earlier message or step."""
    acted = any(each.attempt.calls or each.attempt.style == "untraced" for each in assignment.earlier)
    return acted or assignment.earlier_tasks > 0


def act(workspace: Workspace, call_id: str, command: str, timeout: float) -> tuple[Call, bool]:
    """Run a one-shot script or a tool call in the persistent shell. Also say whether the workspace outlived it."""
    call = Call(id=call_id, arguments={"command": command}, command=command, timeout=timeout)
    try:
        result = workspace.shell(call.command or "", timeout=timeout)
    except WorkspaceDestroyedError as error:
        return call.model_copy(update={"stderr": str(error)}), False
    outcome = {
        "stdout": result.stdout.decode(errors="replace"),
        "stderr": result.stderr.decode(errors="replace"),
        "exit_code": result.exit_code,
        "timed_out": result.timed_out,
        "seconds": round(result.seconds, 3),
    }
    return call.model_copy(update=outcome), True
