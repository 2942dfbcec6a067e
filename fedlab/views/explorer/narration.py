"""Says in one plain line what a step does, and gives the phrases that tell an event."""

from fedlab.records.model import INTERRUPTED, Event, Step
from fedlab.views import theme, words
from fedlab.views.analysis.special_steps import is_select, weighted_types
from fedlab.views.type_text import short_type


def narrate_step(step: Step) -> str:
    if step.error:
        return f"{_work(step)}. {_ending(step.error)}"
    result = short_type(step.result_type, 60)
    if step.is_boundary:
        return f"{_work(step)}. Its type is {result}."
    return f"{_work(step)}. This gives {result}."


def _ending(error: str) -> str:
    reason = "." if error == INTERRUPTED else f": {words.gist(error, 160)}"
    return f"{theme.CROSS} It {words.ended(error)}{reason}"


def _work(step: Step) -> str:
    name = words.clip(step.name, 40)
    if is_select(step):
        return f"In {name}, each client sends its keys and gets its own parts"
    if weighted_types(step):
        return f"{name} combines the clients' values and weights at the server"
    places = {"clients": " on each client", "server": " at the server"}
    where = places.get(step.result_placement or "", "")
    function = words.clip(step.function or step.operator or step.name, 40)
    return {
        "argument": f"The call takes the argument {name}",
        "result": "The call returns its result",
        "broadcast": f"{name} sends one value from the server to every client",
        "aggregate": f"{name} combines the clients' values at the server",
        "place": f"{name} puts a value{where}",
        "zip": f"{name} joins several values into one struct{where}",
        "select": f"{name} takes one field of a struct{where}",
        "call": f"The federated computation {function} is called",
    }.get(step.kind, f"The function {function} runs{where or ' with no placement'}")


def purpose(step: Step) -> str:
    if step.kind == "result":
        return "For the result"
    return f"For {'argument' if step.kind == 'argument' else 'step'} {words.clip(step.name, 40)}"


def action(event: Event) -> str:
    """What its executor does, to the end of the sentence."""
    failure = f" {_ending(event.error)}" if event.error else ""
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
