// The user's program with the cursor's line lit, and the line inside a function that went wrong.

import { make, pane, reveal, text, unbroken, within } from "./dom.js";

// A long line wraps after a bracket, sooner than inside a name.
const wrappable = (code) => code.split(/(?<=\()/).flatMap((part) => [part, make("wbr")]);

export function sourcePane(session) {
  const place = text("span", "extent", "");
  const lines = make("div", "scroller listing");
  const inner = text("div", "inner", "");
  const element = pane("source", ["Source", place], [lines, inner]);
  let [listed, rows, litRow] = [null, [], null];

  // Several steps may share a line, and each click goes to the next of them.
  function goTo(row) {
    const steps = session.call.steps.flatMap((step, index) => (step.row === row ? [index] : []));
    session.moveTo("step", steps.find((index) => index > session.step) ?? steps[0]);
  }

  function list(call) {
    const used = new Set(call?.steps.map((step) => step.row));
    rows = (call?.listing ?? []).map(({ file, line, text: code }, row, all) => {
      const isApart = row > 0 && (all[row - 1].file !== file || all[row - 1].line !== line - 1);
      const names = `line${used.has(row) ? " used" : ""}${isApart ? " apart" : ""}`;
      const onclick = used.has(row) ? () => goTo(row) : null;
      return make("div", names, { onclick, title: file }, [
        text("span", "number", line),
        make("span", "code", {}, wrappable(code)),
      ]);
    });
    lines.replaceChildren(...rows);
  }

  function innerLine() {
    const { call, step, position } = session;
    if (step === null) return "";
    const failed =
      call.pageOf(step, position ?? -1)?.remarks[step][position]?.line ||
      call.steps[step].errorLine;
    if (failed) return `✗ Failed at ${failed}`;
    const why = flawLine();
    return why && `▲ ${why}`;
  }

  function flawLine() {
    const { call, step, position, flaw, follow, host } = session;
    if (!flaw) {
      const { hasFlaw, newlyFlawed } = call.steps[step];
      if (position !== null && within(newlyFlawed, position))
        return "No line for this client: lines are found only for the first few of a step.";
      return hasFlaw ? "No line here: the input of this step already has a NaN or Inf." : "";
    }
    if (flaw.canSearch && host.isLive) {
      // The search runs a graph again, which a loop should not pay for.
      if (follow) return "Turn Follow off to find the line.";
      return `The line is not known yet. ${call.needLine(flaw)}`;
    }
    const isAnother = flaw.client !== null && flaw.client !== position;
    return (isAnother ? `On ${call.label(flaw.client)}: ` : "") + (flaw.line || flaw.whyNoLine);
  }

  function update() {
    const { call, step } = session;
    if (call !== listed) list((listed = call));
    const row = call?.steps[step]?.row ?? null;
    const where = call?.listing[row];
    place.textContent = where ? `${where.file}, line ${where.line}` : "";
    const wrong = innerLine();
    if (rows[row] === litRow && wrong === inner.textContent) return;
    inner.replaceChildren(...unbroken(wrong));
    litRow?.classList.remove("fedlab-lit");
    litRow = rows[row];
    litRow?.classList.add("fedlab-lit");
    if (litRow) reveal(lines, litRow);
    if (session.flaw || call?.steps[step]?.hasError) bringToTop();
  }

  // In a narrow window the panes lie one below another, and this one would be out of sight.
  function bringToTop() {
    const panes = element.parentElement;
    panes.scrollTop += element.getBoundingClientRect().top - panes.getBoundingClientRect().top;
  }
  return { element, update };
}
