// How far each pane is scrolled, kept in the history so that a reload and Back return there.
// A pane names itself with `data-scroll`.

const SETTLE_MS = 150;
const MOST_PANES = 30;

const offsets = new Map(history.state?.offsets);
// The name under which each visible pane has reached its offset. Only such a pane is noted.
const settled = new WeakMap();
let storing = null;

function store() {
  history.replaceState({ offsets: [...offsets].slice(-MOST_PANES) }, "");
}

function note({ target }) {
  const pane = target === document ? document.documentElement : target;
  if (!settled.has(pane) || !pane.checkVisibility()) return;
  offsets.delete(settled.get(pane));
  offsets.set(settled.get(pane), pane.scrollTop);
  // Browsers limit how often a page may rewrite its history.
  clearTimeout(storing);
  storing = setTimeout(store, SETTLE_MS);
}

/** Call it after each draw. A pane that is hidden, or still loading, is tried again later. */
export function restoreScrolling() {
  for (const pane of document.querySelectorAll("[data-scroll]")) {
    const name = pane.dataset.scroll;
    const isVisible = pane.checkVisibility();
    if (isVisible && settled.get(pane) === name) continue;
    settled.delete(pane);
    if (!isVisible) continue;
    const offset = offsets.get(name) ?? 0;
    pane.scrollTop = offset;
    if (pane.scrollTop >= offset - 1 || !pane.querySelector(".loading")) settled.set(pane, name);
  }
}

history.scrollRestoration = "manual";
addEventListener("scroll", note, { capture: true });
addEventListener("hashchange", store);
