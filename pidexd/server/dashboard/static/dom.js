// Describe elements with h(), and let patch() bring the page in line with the description.
// Elements that stay are kept, so a live update costs the reader neither focus nor scroll.
// Text only ever becomes text nodes.

const SVG = "http://www.w3.org/2000/svg";
const descriptions = new WeakMap();

/**
 * `spec` is "tag.class.class". Props are attributes, except: `key` (identity among siblings),
 * `onEVENT`, `value`, `checked`, `vars` (CSS variables) and `after` (called once patched).
 */
export function h(spec, ...rest) {
  const [tag, ...classes] = spec.split(".");
  const hasProps = rest[0]?.constructor === Object;
  const props = hasProps ? { ...rest.shift() } : {};
  props.class = [...classes, props.class].filter(Boolean).join(" ") || null;
  return new Description(tag || "div", props, rest);
}

class Description {
  constructor(tag, props, children) {
    Object.assign(this, { tag, props, children });
  }
}

export function patch(parent, ...children) {
  const unused = new Map();
  for (const node of parent.childNodes) {
    const kind = kindOf(descriptions.get(node));
    unused.has(kind) ? unused.get(kind).push(node) : unused.set(kind, [node]);
  }
  const wanted = children.flat(Infinity).filter((child) => child || child === 0);
  const nodes = wanted.map((child) => unused.get(kindOf(child))?.shift() ?? create(child, parent));
  for (const node of [...unused.values()].flat()) node.remove();
  let place = parent.firstChild;
  nodes.forEach((node, index) => {
    if (node === place) place = place.nextSibling;
    else parent.insertBefore(node, place);
    update(node, wanted[index]);
  });
}

/** Open a dialog, and call `onClosed` once it has closed, perhaps more than once. */
export function showModal(dialog, onClosed) {
  // A close is reported only with the next frame, so the last one may still be on its way.
  dialog.onclose?.();
  dialog.onclose = () => {
    if (!dialog.open) onClosed();
  };
  dialog.showModal();
}

function kindOf(child) {
  if (!(child instanceof Description)) return "";
  return `${child.tag} ${child.props.key ?? child.props.class?.split(" ")[0] ?? ""}`;
}

function create(child, parent) {
  if (!(child instanceof Description)) return document.createTextNode("");
  return child.tag === "svg" || parent.namespaceURI === SVG
    ? document.createElementNS(SVG, child.tag)
    : document.createElement(child.tag);
}

function update(node, child) {
  if (!(child instanceof Description)) {
    if (node.data !== String(child)) node.data = child;
    return;
  }
  const previous = descriptions.get(node);
  if (previous === child) return;
  descriptions.set(node, child);
  patch(node, child.children);
  for (const name of Object.keys({ ...previous?.props, ...child.props })) {
    const value = child.props[name];
    if (name === "checked") node.checked = value;
    else if (value !== previous?.props[name]) setProp(node, name, value);
  }
  child.props.after?.(node);
}

function setProp(node, name, value) {
  if (name === "key" || name === "after") return;
  if (name === "value") {
    // "1.0" is left alone while it is typed on the way to "1.05".
    const shown = node.type === "number" ? node.valueAsNumber : node.value;
    if (shown !== value || node.localName === "option") node.value = value;
  } else if (name === "vars") {
    for (const variable in value) node.style.setProperty(`--${variable}`, value[variable]);
  } else if (name.startsWith("on")) node[name] = value ?? null;
  else if (value == null || (value === false && !name.startsWith("aria-"))) {
    node.removeAttribute(name);
  } else node.setAttribute(name, value);
}
