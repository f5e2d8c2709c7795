// When the page is drawn, where the reader is, and short notices.

const NOTICE_MS = 6000;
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

/** An event handler after which the page is drawn again. A failure becomes a notice. */
export function action(work) {
  return async (...args) => {
    try {
      const done = work(...args);
      redraw();
      await done;
    } catch (error) {
      notify(error.message, "bad");
    }
    redraw();
  };
}

export const notices = new Set();

export function notify(text, tone = "good") {
  const notice = { text, tone };
  notices.add(notice);
  setTimeout(
    action(() => notices.delete(notice)),
    NOTICE_MS,
  );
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
