// The explorer in a notebook, where the kernel is its host.

import { Superseded } from "./call.js";
import { connect } from "./connection.js";
import { make } from "./dom.js";
import { mount } from "./explorer.js";

const SHARED = {
  view: "view",
  by: "by",
  cursor: "cursor",
  follow: "follow",
  _call: "key",
  _client: "client",
};
const LOST =
  "The kernel was restarted or shut down, so nothing more can be loaded. " +
  "Run the cells again to get a new explorer.";

// Sends one request at a time, and holds back only the newest of each kind. Otherwise a kernel that
// was busy for an hour would then spend minutes on answers that nobody wants any more.
class Kernel {
  constructor(model, onLost) {
    Object.assign(this, { held: new Map(), sent: null, isLost: false });
    this.connection = connect(model, () => {
      this.isLost = true;
      for (const request of [this.sent, ...this.held.values()]) request?.reject(new Error(LOST));
      onLost();
    });
  }

  ask(request) {
    return new Promise((resolve, reject) => {
      if (this.isLost) return reject(new Error(LOST));
      this.held.get(request.what)?.reject(new Superseded());
      const id = Math.random().toString(36); // Every view of a widget hears every reply.
      this.held.set(request.what, { id, request, resolve, reject });
      this.sendNext();
    });
  }

  sendNext() {
    if (this.sent || !this.held.size) return;
    [this.sent] = this.held.values();
    this.held.delete(this.sent.request.what);
    this.connection.send({ id: this.sent.id, ...this.sent.request });
  }

  hear({ id }, [bytes]) {
    if (id !== this.sent?.id) return;
    const { answer, fault } = JSON.parse(new TextDecoder().decode(bytes));
    if (fault) this.sent.reject(new Error(fault));
    else this.sent.resolve(answer);
    this.sent = null;
    this.sendNext();
  }
}

function render({ model, el }) {
  const kernel = new Kernel(model, () => {
    session.notice = LOST;
    session.changed();
  });
  let isSaving = false;
  const host = {
    isLive: true,
    ask: (request) => kernel.ask(request),
    shown(session) {
      if (kernel.isLost) return;
      const state = Object.entries(SHARED).map(([trait, name]) => [trait, session[name]]);
      if (session.index !== null) state.find(([trait]) => trait === "cursor")[1] = session.index;
      if (state.every(([trait, value]) => model.get(trait) === value)) return;
      isSaving = true;
      for (const [trait, value] of state) model.set(trait, value);
      isSaving = false;
      model.save_changes();
    },
  };
  const { session, unmount } = mount(el, host);

  // The picture below is for a notebook that is opened without its kernel.
  el.append(make("style", "", { textContent: `.${model.get("_still")} { display: none; }` }));

  const receiveRounds = () => {
    session.trainings.take({ rounds: JSON.parse(model.get("_rounds")) });
    session.changed();
  };
  let lastPushed;
  function receivePush() {
    if (lastPushed === model.get("_pushed")) return;
    lastPushed = model.get("_pushed");
    const { catalog, earlier = [], training, key, scene, fault = "" } = JSON.parse(lastPushed);
    if (catalog) session.list(catalog);
    for (const each of earlier) session.keep(...each);
    if (training) session.trainings.take(training);
    session.trainings.pushed = training?.computation;
    if (scene) session.keep(key, scene);
    session.notice = fault;
    session.setFollow(session.follow);
  }

  // Python has set the round or the cursor. The call may be in a push of the same message.
  function receiveShared() {
    if (isSaving) return;
    receivePush();
    const [view, by, cursor, follow, call, client] = Object.keys(SHARED).map((trait) =>
      model.get(trait),
    );
    if (by !== session.by) Object.assign(session, { executor: "", op: "" });
    const isNew = call !== session.key || client !== session.client || view !== session.view;
    Object.assign(session, { view, by, cursor, client });
    if (!follow && call !== null && isNew) session.open(call);
    session.setFollow(follow);
  }

  // Only the runtime's view has a cursor.
  const showCursor = () => isSaving || queueMicrotask(() => session.setView("runtime"));

  const listeners = [
    ...Object.keys(SHARED).map((trait) => [`change:${trait}`, receiveShared]),
    ["change:cursor", showCursor],
    ["change:by", showCursor],
    ["change:_pushed", receivePush],
    ["change:_rounds", receiveRounds],
    ["msg:custom", (content, buffers) => kernel.hear(content, buffers)],
  ];
  for (const each of listeners) model.on(...each);
  receiveRounds();
  receiveShared();
  return () => {
    for (const each of listeners) model.off(...each);
    kernel.connection.disconnect();
    unmount();
  };
}

export default { render };
