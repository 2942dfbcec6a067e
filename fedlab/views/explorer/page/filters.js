// Narrows the cursor's stops to one client, executor or operation.

import { make, offer, upTo } from "./dom.js";

const CLIENTS_SUGGESTED = 200;

export function filterGroup(session) {
  const suggestions = make("datalist", "", { id: `fedlab-clients-${Math.random()}` });
  const client = make("input", "client", {
    type: "search",
    ariaLabel: "Client",
    placeholder: "any client",
  });
  client.setAttribute("list", suggestions.id);
  const matches = () => {
    const { call } = session;
    const labels = upTo(0, call?.clientCount ?? 0).map((at) => call.label(at));
    return labels.filter((label) => label.toLowerCase().includes(client.value.toLowerCase()));
  };
  const suggest = () =>
    suggestions.replaceChildren(
      ...matches()
        .slice(0, CLIENTS_SUGGESTED)
        .map((label) => new Option(label)),
    );
  client.onfocus = suggest;
  const apply = () => {
    const label = client.value || null;
    if (label !== session.client) session.filter({ client: label });
  };
  client.oninput = () => {
    suggest();
    if (!client.value || (session.call?.positionOf(client.value) ?? null) !== null) apply();
  };
  client.onchange = apply;
  client.onkeydown = (event) => {
    if (event.key === "Enter") apply();
  };
  const executor = make("select", "executor", { ariaLabel: "Executor" });
  executor.onchange = () => session.filter({ executor: executor.value });
  const op = make("select", "op", { ariaLabel: "Operation" });
  op.onchange = () => session.filter({ op: op.value });

  let shownClient = null;
  let chosenExecutor;
  function executorChoices() {
    const { call, event } = session;
    const facet = (name, label) =>
      [...new Set(call?.events?.roles.map((role) => role[name]))].map((value) => [
        JSON.stringify([name, value]),
        label(value),
      ]);
    const processes = facet("process", (name) => `in ${name || "the driver"}`);
    if (event !== null && chosenExecutor?.[0] !== session.executor) {
      chosenExecutor = [
        JSON.stringify(["one", call.events.executor[event]]),
        `only ${call.who(event)}`,
      ];
    }
    const one = event === null ? [] : [chosenExecutor];
    return [
      ["", "any executor"],
      ...facet("kind", String),
      ...(processes[1] ? processes : []),
      ...one,
    ];
  }

  function update() {
    const { call, by } = session;
    if (shownClient !== session.client) client.value = (shownClient = session.client) ?? "";
    client.ariaInvalid = call !== null && session.client !== null && session.position === null;
    offer(executor, executorChoices(), session.executor);
    executor.disabled = !call?.events?.step.length;
    const ops = by === "step" ? call?.steps.map((step) => step.operator) : call?.events?.ops;
    const known = [...new Set([...(ops ?? []), session.op])].filter(Boolean);
    const any = by === "step" ? "any operator" : "any operation";
    offer(op, [["", any], ...known.map((name) => [name, name])], session.op);
    for (const each of [client, executor, op])
      each.classList.toggle("fedlab-set", Boolean(each.value));
  }
  return { element: make("span", "group", {}, [client, suggestions, executor, op]), update };
}
