// The frame around the views.

import { backlogView } from "./backlog.js";
import { h, patch } from "./dom.js";
import { sentence } from "./format.js";
import { icon } from "./icons.js";
import { lanesView } from "./lanes.js";
import { button, callout, loading } from "./parts.js";
import { keepingFocus } from "./place.js";
import { ignoreRepeatedPresses } from "./presses.js";
import { runsView } from "./runs.js";
import { action, currentRoute, drawWith, link, notice, redraw } from "./screen.js";
import { restoreScrolling } from "./scrolling.js";
import { settingsView } from "./settings.js";
import { stayCurrent, store } from "./store.js";

const TICK_MS = 500;
const VIEWS = new Map([
  ["runs", { title: "Runs", icon: "runs", view: runsView }],
  ["findings", { title: "Findings", icon: "alert", view: backlogView }],
  ["lanes", { title: "Lanes", icon: "chart", view: lanesView }],
  ["settings", { title: "Settings", icon: "sliders", view: settingsView }],
]);
const CONNECTIONS = {
  connecting: ["quiet", "Connecting"],
  live: ["good", "Live"],
  offline: ["bad", "Offline"],
  expired: ["bad", "Expired"],
};
const root = document.documentElement;

function isDark() {
  return root.dataset.theme
    ? root.dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
}

function switchTheme() {
  localStorage.theme = root.dataset.theme = isDark() ? "light" : "dark";
}

function topBar(shown) {
  const [tone, connection] = CONNECTIONS[store.connection];
  const warnings = new Set(store.status?.warnings.map((warning) => warning.lane)).size;
  return h(
    "header.top",
    h(
      "span.brand",
      { title: store.overview && `pidexd ${store.overview.version}` },
      h("img", { src: new URL("icon.svg", import.meta.url).href, alt: "" }),
      h("span", "pidexd"),
    ),
    h(
      "nav",
      { "aria-label": "Views" },
      [...VIEWS].map(([name, view]) =>
        h(
          "a",
          { href: link(name), "aria-current": view === shown ? "page" : null },
          icon(view.icon),
          view.title,
          name === "lanes" &&
            warnings > 0 &&
            h("span.count.bad", warnings, h("span.unseen", " with a warning")),
        ),
      ),
    ),
    h("span.connection", { class: tone, role: "status" }, h("span", connection)),
    h(
      "button.bare",
      {
        onclick: action(switchTheme),
        "aria-label": `Switch to the ${isDark() ? "light" : "dark"} theme`,
      },
      icon(isDark() ? "sun" : "moon"),
    ),
  );
}

function trouble() {
  const advice = h(
    "p",
    "Each start gives a new address, which ",
    h("code", "pidexd dashboard"),
    " prints.",
  );
  if (store.connection === "expired")
    return callout("bad", "The daemon has been restarted", advice);
  if (store.connection === "offline")
    return callout("bad", "The daemon does not answer, so this page may be out of date", advice);
  return store.error && callout("bad", "This page may be out of date", h("p", store.error.message));
}

function skipToContent() {
  const run = document.querySelector(".run");
  (run?.checkVisibility() ? run : document.querySelector("main")).focus();
}

function draw() {
  const [name, ...rest] = currentRoute();
  const shown = VIEWS.get(name) ?? VIEWS.get("runs");
  const ready = store.overview;
  document.title = `${shown.title} · pidexd`;
  root.dataset.scroll = shown.title;
  patch(
    document.getElementById("app"),
    h("button.skip", { onclick: skipToContent }, "Skip to content"),
    topBar(shown),
    trouble(),
    h("main", { key: shown.title, tabindex: -1 }, ready ? shown.view(...rest) : loading()),
    h(
      ".notices",
      { role: "status" },
      notice &&
        h(
          "p",
          { class: notice.tone },
          icon(notice.tone === "bad" ? "alert" : "check"),
          h("span", sentence(notice.text)),
          notice.undo && button("Undo", notice.undo),
        ),
    ),
  );
  restoreScrolling();
}

if (localStorage.theme) root.dataset.theme = localStorage.theme;
addEventListener("hashchange", redraw);
// Clocks and running bars move without any event.
setInterval(redraw, TICK_MS);
ignoreRepeatedPresses();
drawWith(() => keepingFocus(draw));
stayCurrent();
