// The Runs view: the queue and past runs, beside the run that is open.

import { h } from "./dom.js";
import { count, duration, projectName, runKind, words } from "./format.js";
import { icon } from "./icons.js";
import { SEVERITIES, gateCause, runOutcome, stands } from "./outcomes.js";
import { button, command, disc, empty, segments, timeAgo } from "./parts.js";
import { runDetail } from "./run.js";
import { action, link } from "./screen.js";
import { loadRuns, now, store } from "./store.js";

const MOST_SLOTS_DRAWN = 12;
const FILTERS = {
  all: () => true,
  attention: (run) => ["warn", "bad"].includes(runOutcome(run).tone),
  batches: (run) => run.kind === "batch",
};

let filter = "all";
let search = "";
// Stays open when newer runs arrive, so that nothing is pulled from under the reader.
let lastOpened = null;

export function runsView(id, ...rest) {
  const runs = [...store.runs.values()].sort((a, b) => (a.created_at < b.created_at ? 1 : -1));
  if (!runs.length && !id) return welcome();
  lastOpened = id || (store.runs.has(lastOpened) ? lastOpened : runs[0].run_id);
  return h(".runs", { class: id && "opened" }, runList(runs), runDetail(lastOpened, ...rest));
}

function welcome() {
  const step = (title, text, control) => h("li", h("div", h("h3", title), h("p", text), control));
  return h(
    ".page.welcome",
    h("h1.unseen", "Runs"),
    empty("runs", "No runs yet", h("p", "Reviews and batches appear here the moment they start.")),
    h(
      "ol.card.steps",
      step(
        "Choose your reviewers",
        "Give each agent up to two models, and test them.",
        h("a.button.primary", { href: link("settings") }, "Open settings", icon("arrow")),
      ),
      step(
        "Review a change",
        "Run this in a git repository that has one.",
        command("pidexd review"),
      ),
      step(
        "No model at hand?",
        "The demo runs in your terminal, with no key.",
        command("pidexd demo"),
      ),
    ),
  );
}

function matches(run) {
  const lanes = run.lanes.map((lane) => lane.lane_id);
  const text = [
    run.run_id,
    run.project,
    run.project_id,
    run.pipeline_id,
    runKind(run),
    runOutcome(run).label,
    ...lanes,
  ]
    .join(" ")
    .toLowerCase();
  return (
    FILTERS[filter](run) &&
    search
      .toLowerCase()
      .split(/\s+/)
      .every((word) => text.includes(word))
  );
}

function runList(runs) {
  const listed = runs.filter(matches);
  const unfinished = listed.filter((run) => run.state !== "finished").reverse();
  const finished = listed.filter((run) => run.state === "finished");
  return h(
    "aside.run-list",
    { "aria-label": "Runs" },
    h(
      ".run-filters",
      h(
        "label.search",
        icon("search"),
        h("input", {
          type: "search",
          placeholder: "Filter runs",
          "aria-label": "Filter runs",
          value: search,
          oninput: action((event) => (search = event.target.value)),
        }),
      ),
      segments(
        "Kind of run",
        { all: "All", attention: "Needs attention", batches: "Batches" },
        filter,
        (name) => (filter = name),
      ),
    ),
    h(
      ".run-rows",
      { onkeydown: moveByArrows },
      // One flat list, so that a row keeps the focus when its run finishes.
      h("h2", { key: "queue" }, "Queue", slots()),
      unfinished.map(row),
      !unfinished.length &&
        h(
          "p.none",
          { key: "idle" },
          store.overview.unfinished.length ? "None matches." : "Nothing is running.",
        ),
      h("h2", { key: "finished" }, "Finished"),
      finished.map(row),
      !finished.length && h("p.none", runs.length > listed.length ? "None matches." : "None yet."),
      store.cursor && button("Load older runs", () => loadRuns(store.cursor)),
    ),
  );
}

function slots() {
  const { slots, running_lanes: running, queued_lanes: waiting } = store.overview;
  return h(
    "span.slots",
    `${running} of ${count(slots, "slot")}`,
    waiting > 0 && `, ${waiting} waiting`,
    slots <= MOST_SLOTS_DRAWN &&
      Array.from({ length: slots }, (_, n) => h("i", { class: n < running && "taken" })),
  );
}

function row(run) {
  const outcome = runOutcome(run);
  const standing = run.findings.filter(stands);
  const worst = SEVERITIES.find((severity) =>
    standing.some((finding) => finding.severity === severity),
  );
  const done = run.lanes.filter((lane) => !["queued", "running"].includes(lane.status)).length;
  const finished = run.state === "finished";
  const cause = gateCause(run);
  return h(
    "a.run-row",
    {
      key: run.run_id,
      href: link("runs", run.run_id),
      "aria-current": run.run_id === lastOpened || null,
    },
    disc(outcome),
    h("span.what", h("strong", projectName(run)), " ", runKind(run)),
    h(
      "span.when",
      finished ? timeAgo(run.created_at) : duration(now() - Date.parse(run.created_at)),
    ),
    h("span.how", outcome.label, cause && ` · ${words(cause).toLowerCase()}`),
    h(
      "span.extra",
      finished
        ? worst &&
            h(
              "span.tally",
              { class: worst, title: `The worst is ${worst}` },
              count(standing.length, "finding"),
            )
        : `${done}/${run.lanes.length} done`,
    ),
  );
}

function moveByArrows(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  const rows = [...event.currentTarget.querySelectorAll(".run-row")];
  rows[rows.indexOf(event.target) + step]?.focus();
  event.preventDefault();
}
