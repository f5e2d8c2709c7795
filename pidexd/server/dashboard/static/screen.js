// When the page is drawn, where the reader is, and the notice of what an action did.

const NOTICE_MS = 6000;
const UNDO_MS = 20_000;
let draw = () => {};
let scheduled = false;

export function drawWith(drawer) {
  draw = drawer;
  draw();
}

export function redraw() {
  if (scheduled) return;
  scheduled = true;
  requestAnimationFrame(() => {
    scheduled = false;
    draw();
  });
}

/** The latest notice. There is only one, so an old failure never stands beside a success. */
export let notice = null;

/** An event handler after which the page is drawn again. A failure becomes a notice. */
export function action(work) {
  return async (...args) => {
    if (notice?.tone === "bad") notice = null;
    try {
      const done = work(...args);
      redraw();
      await done;
    } catch (error) {
      notify(error.message, { tone: "bad" });
    }
    redraw();
  };
}

/** With `undo`, the notice has a button that calls it once. */
export function notify(text, { tone = "good", undo } = {}) {
  const shown = { text, tone };
  function drop() {
    if (notice === shown) notice = null;
    redraw();
  }
  if (undo) {
    shown.undo = () => {
      drop();
      return undo();
    };
  }
  notice = shown;
  setTimeout(drop, undo ? UNDO_MS : NOTICE_MS);
  redraw();
}

export function link(...parts) {
  return `#/${parts.map(encodeURIComponent).join("/")}`;
}

export function currentRoute() {
  try {
    return location.hash.slice(2).split("/").map(decodeURIComponent);
  } catch {
    return [];
  }
}
