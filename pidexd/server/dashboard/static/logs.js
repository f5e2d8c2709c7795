// One lane's log, followed while the lane runs.

import { get } from "./api.js";
import { h } from "./dom.js";
import { allLanes, laneName } from "./format.js";
import { icon } from "./icons.js";
import { laneOutcome } from "./outcomes.js";
import { callout, empty, pill } from "./parts.js";
import { link, redraw } from "./screen.js";
import { store } from "./store.js";

const POLL_MS = 700;
const KEPT_CHARACTERS = 1024 * 1024;
const NEAR_THE_END_PIXELS = 24;

let log = {};

/** Called at every draw, so reading stops by itself when the panel is left. */
function follow(run, lane) {
  const path = `/v1/runs/${encodeURIComponent(run.run_id)}/logs/${encodeURIComponent(lane.key)}`;
  if (log.path !== path) log = { path, text: "", tail: "", offset: 0, due: 0, pinned: true };
  if (!log.complete && Date.now() >= log.due && store.connection === "live") {
    readMore(log, !["queued", "running"].includes(lane.status));
  }
}

async function readMore(log, laneHasEnded) {
  log.due = Infinity;
  try {
    const page = await get(log.path, { offset: log.offset });
    log.cut ||= log.text.length + page.text.length > KEPT_CHARACTERS;
    log.text = (log.text + page.text).slice(-KEPT_CHARACTERS);
    log.complete = laneHasEnded && page.offset === log.offset;
    log.offset = page.offset;
    log.tail = page.tail ?? "";
    log.error = null;
  } catch (error) {
    log.error = error;
  }
  log.due = Date.now() + (laneHasEnded && !log.error ? 0 : POLL_MS);
  redraw();
}

export function logsPanel(run, key) {
  const lanes = allLanes(run);
  if (!lanes.length) return empty("terminal", "No logs", h("p", "No lane ran."));
  const shown = lanes.find((lane) => lane.key === key) ?? lanes[0];
  follow(run, shown);
  const silence = log.complete ? "This lane printed nothing." : "Waiting for output…";
  return [
    h(
      "nav.chips",
      { "aria-label": "Logs" },
      lanes.map((lane) =>
        h(
          "a",
          {
            href: link("runs", run.run_id, "logs", lane.key),
            "aria-current": lane === shown || null,
            class: laneOutcome(lane).tone,
          },
          icon(laneOutcome(lane).icon),
          laneName(lane),
        ),
      ),
    ),
    log.error && callout("bad", "The log cannot be read", h("p", log.error.message)),
    log.cut && callout("warn", "This log is long, so only its end is shown"),
    h(
      ".card.document",
      h("header", h("span.path", shown.lane_id), pill(laneOutcome(shown))),
      h(
        "pre.log",
        {
          key: shown.key,
          class: !log.text && "silent",
          tabindex: 0,
          onscroll: notePlace,
          after: keepToTheEnd,
        },
        log.text || silence,
        log.tail,
      ),
    ),
  ];
}

function notePlace({ target }) {
  log.pinned = target.scrollHeight - target.scrollTop - target.clientHeight < NEAR_THE_END_PIXELS;
}

function keepToTheEnd(element) {
  const grown = log.scrolledAt !== log.offset || log.scrolledTail !== log.tail;
  if (log.pinned && grown) element.scrollTop = element.scrollHeight;
  log.scrolledAt = log.offset;
  log.scrolledTail = log.tail;
}
