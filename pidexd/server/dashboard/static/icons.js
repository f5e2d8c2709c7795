import { h } from "./dom.js";

const RING = "M14.25 8a6.25 6.25 0 1 1-12.5 0 6.25 6.25 0 0 1 12.5 0";

// Strokes on a grid of 16 by 16.
const STROKES = {
  alert: "M8 2.25 14.5 13.5h-13zM8 6.75v2.75M8 11.5v.01",
  arrow: "M3 8h10M9 4l4 4-4 4",
  back: "M6 3 2.75 6.25 6 9.5M3 6.25h6.75a3.4 3.4 0 0 1 0 6.8H7.5",
  chart: "M3 13.5v-5M8 13.5v-11M13 13.5v-8",
  check: "m3.25 8.5 3.25 3.25 6.25-7.25",
  clock: `${RING}M8 4.75V8l2.25 1.5`,
  copy: "M5.75 5.75h8v8h-8zM10.25 3.5V2.25h-8v8H3.5",
  cross: "m4 4 8 8M12 4l-8 8",
  dash: "M4.5 8h7",
  down: "m4 6 4 4 4-4",
  file: "M9 1.75H3.5v12.5h9v-9zM9 1.75v3.5h3.5M6 8.5h4M6 11h4",
  info: `${RING}M8 7.5V11M8 5.1v.01`,
  left: "M10 3.5 5.5 8l4.5 4.5",
  lock: "M3.25 7.25h9.5v6.5h-9.5zM5.25 7.25V5a2.75 2.75 0 0 1 5.5 0v2.25",
  moon: "M13.5 9.75A5.9 5.9 0 0 1 6.25 2.5a5.9 5.9 0 1 0 7.25 7.25",
  play: "M5 3.25v9.5L12.5 8z",
  plus: "M8 3.25v9.5M3.25 8h9.5",
  refresh: "M13.25 2.5v3.25H10M13 5.75A5.5 5.5 0 1 0 13.5 9",
  runs: "M2.25 3.75h7M4.5 8h9.25M2.25 12.25h9",
  search: "M11.75 7a4.75 4.75 0 1 1-9.5 0 4.75 4.75 0 0 1 9.5 0M10.5 10.5l3.25 3.25",
  shield: "M8 1.75 2.75 3.75V8c0 3 2.25 5.25 5.25 6.25 3-1 5.25-3.25 5.25-6.25V3.75z",
  skip: "m3.5 4 4 4-4 4M8.5 4l4 4-4 4",
  sliders: "M2 4.75h12M2 11.25h12M10.5 2.75v4M5.5 9.25v4",
  spinner: "M8 2.5A5.5 5.5 0 1 1 2.5 8",
  stop: `${RING}M3.6 3.6l8.8 8.8`,
  sun: "M10.75 8a2.75 2.75 0 1 1-5.5 0 2.75 2.75 0 0 1 5.5 0M8 1.25v1.25M8 13.5v1.25M1.25 8H2.5M13.5 8h1.25M3.2 3.2l.9.9M11.9 11.9l.9.9M3.2 12.8l.9-.9M11.9 4.1l.9-.9",
  terminal: "m3 4.5 3.5 3.5L3 11.5M8.5 12H13",
};

export function icon(name) {
  return h(
    "svg.icon",
    { viewBox: "0 0 16 16", "aria-hidden": true, class: name === "spinner" && "spinning" },
    h("path", { d: STROKES[name] }),
  );
}
