// Small pieces that several views share.

import { h } from "./dom.js";
import { ago, clock } from "./format.js";
import { icon } from "./icons.js";
import { action, notify } from "./screen.js";

export function pill({ tone, icon: name, label }) {
  return h("span.pill", { class: tone }, name && icon(name), label);
}

export function disc({ tone, icon: name }) {
  return h("span.disc", { class: tone }, icon(name));
}

export function timeAgo(time) {
  return h("time", { datetime: time, title: clock(time) }, ago(time));
}

const ALERT_ICONS = { bad: "alert", warn: "alert" };

export function callout(tone, title, ...body) {
  return h(
    ".callout",
    { class: tone, role: tone === "bad" ? "alert" : "status" },
    icon(ALERT_ICONS[tone] ?? "info"),
    h("div", h("strong", title), body),
  );
}

export function empty(iconName, title, ...body) {
  return h(".empty", h("span.empty-icon", icon(iconName)), h("h2", title), body);
}

export function loading() {
  return h("p.loading", { role: "status" }, icon("spinner"), "Loading…");
}

export function command(text) {
  const copy = action(async () => {
    await navigator.clipboard.writeText(text);
    notify("Copied.");
  });
  return h(
    ".command",
    h("code", text),
    h("button.bare", { type: "button", onclick: copy, "aria-label": `Copy ${text}` }, icon("copy")),
  );
}

/** While `busy` it ignores presses but keeps the focus, which `disabled` would drop. */
export function button(label, work, { icon: name, busy = false, ...props } = {}) {
  return h(
    "button.button",
    {
      type: "button",
      onclick: busy ? null : action(work),
      "aria-disabled": busy || null,
      ...props,
    },
    (busy || name) && icon(busy ? "spinner" : name),
    label,
  );
}

/** `choices` maps a value to its label. */
export function segments(label, choices, chosen, choose) {
  return h(
    ".segments",
    { role: "group", "aria-label": label },
    Object.entries(choices).map(([value, text]) =>
      h(
        "button",
        { type: "button", "aria-pressed": value === chosen, onclick: action(() => choose(value)) },
        text,
      ),
    ),
  );
}

export function searchBox(label, value, search) {
  const oninput = action((event) => search(event.target.value));
  return h(
    "label.search",
    icon("search"),
    h("input", { type: "search", placeholder: label, "aria-label": label, value, oninput }),
  );
}

/** Pairs whose value is missing are left out. */
export function facts(className, pairs) {
  const known = Object.entries(pairs).filter(([, value]) => value || value === 0);
  return h(
    "dl",
    { class: className },
    known.map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );
}

/** Something that the reader can unfold. */
export function folded(key, title, ...body) {
  return h("details.folded", { key }, h("summary", icon("down"), title), body);
}
