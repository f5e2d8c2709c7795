// Where the reader is beyond the route: filters, paging and the focus.
// Choices live in the address, so a reload, Back and every link on the page keep them.

const FOCUSABLE = "a[href], button:enabled, input:enabled, select:enabled, [tabindex='0']";

export function choice(name, usual = "") {
  return new URLSearchParams(location.search).get(name) ?? usual;
}

/** An empty value drops the choice. */
export function choose(choices) {
  const address = new URL(location.href);
  for (const [name, value] of Object.entries(choices)) {
    if (value) address.searchParams.set(name, value);
    else address.searchParams.delete(name);
  }
  history.replaceState(history.state, "", address);
}

// A dialog belongs to the view that opened it.
addEventListener("hashchange", () => {
  for (const dialog of document.querySelectorAll("dialog[open]")) dialog.close();
});

/** If `draw` removes the control that has the focus, the nearest one that is left gets it. */
export function keepingFocus(draw) {
  const focused = document.activeElement;
  const ancestors = [];
  for (let node = focused?.parentElement; node; node = node.parentElement) ancestors.push(node);
  draw();
  if (!focused || focused === document.body || document.activeElement !== document.body) return;
  if (focused.isConnected) {
    focused.focus({ preventScroll: true });
    return;
  }
  const main = document.querySelector("main");
  const around = ancestors.find((node) => main.contains(node) && node.querySelector(FOCUSABLE));
  (around?.querySelector(FOCUSABLE) ?? main).focus({ preventScroll: true });
}
