// The explorer in a notebook, where the kernel is its host.

import { Superseded } from "./call.js";
import { mount } from "./explorer.js";

const SHARED = { by: "by", cursor: "cursor", follow: "follow", _call: "key", _client: "client" };

// Sends one request at a time, and holds back only the newest of each kind. Otherwise a kernel that
// was busy for an hour would then spend minutes on answers that nobody wants any more.
class Kernel {
  constructor(model) {
    Object.assign(this, { model, held: new Map(), sent: null });
  }

  ask(request) {
    return new Promise((resolve, reject) => {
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
    this.model.send({ id: this.sent.id, ...this.sent.request });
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
  const kernel = new Kernel(model);
  let isSaving = false;
  const host = {
    isLive: true,
    ask: (request) => kernel.ask(request),
    shown(session) {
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

  const hear = (content, buffers) => kernel.hear(content, buffers);

  let lastPushed;
  function receive() {
    if (isSaving) return;
    const isNews = lastPushed !== model.get("_pushed");
    const { catalog, key, scene, fault } = isNews
      ? JSON.parse((lastPushed = model.get("_pushed")))
      : {};
    if (catalog) session.list(catalog);
    if (scene) session.keep(key, scene);
    const [by, cursor, follow, call, client] = Object.keys(SHARED).map((trait) => model.get(trait));
    if (by !== session.by) Object.assign(session, { executor: "", op: "" });
    const isNewClient = client !== session.client;
    Object.assign(session, { by, cursor, follow, client });
    const wanted = follow ? (session.entries.at(-1)?.key ?? null) : call;
    if (wanted !== null && (wanted !== session.key || isNewClient || wanted === key))
      session.open(wanted);
    if (fault) session.notice = fault;
    session.changed();
  }

  const changes = [...Object.keys(SHARED), "_pushed"].map((trait) => `change:${trait}`);
  for (const change of changes) model.on(change, receive);
  model.on("msg:custom", hear);
  receive();
  return () => {
    for (const change of changes) model.off(change, receive);
    model.off("msg:custom", hear);
    unmount();
  };
}

export default { render };
