// A widget's line to its kernel, which may restart or shut down while the widget stays on the page.

// `send` sends a message. `onLost` is called once, when no answer can come any more.
export function connect(model, onLost) {
  let isLost = false;
  const lose = () => {
    if (isLost) return;
    isLost = true;
    onLost();
  };
  // A restart tells the model. A shutdown tells only JupyterLab's kernel object.
  const disposed = model.widget_manager?.kernel?.disposed;
  model.on("comm_live_update", lose);
  disposed?.connect(lose);
  const send = (message) => {
    try {
      model.send(message);
    } catch {
      lose();
    }
  };
  const disconnect = () => {
    model.off("comm_live_update", lose);
    disposed?.disconnect(lose);
  };
  return { send, disconnect };
}
