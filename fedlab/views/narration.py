"""Says in one plain line what a step does, and gives the phrases that tell an event."""

from fedlab.records.model import Event, Step
from fedlab.views import theme, words
from fedlab.views.special_steps import is_select, weighted_types
from fedlab.views.type_text import short_type


def narrate_step(step: Step) -> str:
    name = words.clip(step.name, 40)
    subject = {"result": "The result", "argument": f"Argument {name}"}.get(step.kind)
    gives = f"{'as' if subject else 'which gives'} {short_type(step.result_type, 60)}"
    subject = subject or ("The function" if step.function == step.name else f"Step {name}:")
    if step.error:
        failure = f"{theme.CROSS} It failed: {words.gist(step.error, 160)}"
        return f"{subject} {_work(step)}. {failure}"
    return f"{subject} {_work(step)}, {gives}."


def _work(step: Step) -> str:
    if is_select(step):
        return "each client sends its keys and gets its own parts"
    if weighted_types(step):
        return "the clients' values and weights are combined at the server"
    places = {"clients": "on each client", "server": "at the server"}
    where = places.get(step.result_placement or "", "with no placement")
    function = words.clip(step.function or step.operator or step.name, 40)
    return {
        "argument": "is handed in",
        "result": "is handed back",
        "broadcast": "the server sends one value to every client",
        "aggregate": "the clients' values are combined at the server",
        "place": f"a value is put {where}",
        "zip": f"values are paired up {where}",
        "select": f"a field is picked {where}",
        "call": f"the computation {function} is called",
    }.get(step.kind, f"{function} runs {where}")


def purpose(step: Step) -> str:
    if step.kind == "result":
        return "For the result"
    return f"For {'argument' if step.kind == 'argument' else 'step'} {words.clip(step.name, 40)}"


def action(event: Event) -> str:
    """What its executor does, to the end of the sentence."""
    failure = f" {theme.CROSS} It failed: {words.gist(event.error, 160)}" if event.error else ""
    return f"{_deed(event)}.{failure}"


def _deed(event: Event) -> str:
    label = words.clip(event.label or "", 40)
    kind = short_type(event.type, 60) if event.type else ""
    value = f"a value of type {kind}" if kind else "a value"
    match event.op:
        case "create_value":
            return f"takes in the function {label}" if label else f"takes in {value}"
        case "create_call":
            return f"calls {label or 'a function'}" + (f", which gives {kind}" if kind else "")
        case "create_struct":
            return "packs values into a struct" + (f", {kind}" if kind else "")
        case "create_selection":
            return f"picks element {label} of a struct" if label else "picks from a struct"
        case "compute":
            return f"hands back {value}"
