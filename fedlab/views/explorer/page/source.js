// The user's program with the cursor's line lit, and the line inside a function that went wrong.

import { make, pane, reveal, text } from "./dom.js";

export function sourcePane(session) {
  const place = text("span", "extent", "");
  const lines = make("div", "scroller listing");
  const inner = text("div", "inner", "");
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
        text("span", "code", code),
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
    if (call.flaw?.step !== step) return "";
    if (!session.follow) call.needFinding(); // It runs a graph again, which a loop should not pay for.
    return call.flaw.line && `▲ ${call.flaw.line}`;
  }

  function update() {
    const { call, step } = session;
    if (call !== listed) list((listed = call));
    const row = call?.steps[step]?.row ?? null;
    const where = call?.listing[row];
    place.textContent = where ? `${where.file}, line ${where.line}` : "";
    const wrong = innerLine();
    if (rows[row] === litRow && wrong === inner.textContent) return;
    inner.textContent = wrong;
    litRow?.classList.remove("fedlab-lit");
    litRow = rows[row];
    litRow?.classList.add("fedlab-lit");
    if (litRow) reveal(lines, litRow);
  }
  return { element: pane("source", ["Source", place], [lines, inner]), update };
}
