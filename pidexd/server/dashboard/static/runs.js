// The Runs view: the queue and past runs, beside the run that is open.

import { h } from "./dom.js";
import { count, duration, projectName, runKind, words } from "./format.js";
import { icon } from "./icons.js";
import { filterBy, isFiltered, isListed, isLoaded, listing, showOlder } from "./listing.js";
import { SEVERITIES, gateCause, runOutcome, stands } from "./outcomes.js";
import { button, command, disc, empty, loading, searchBox, segments, timeAgo } from "./parts.js";
import { choice } from "./place.js";
import { runDetail } from "./run.js";
import { link } from "./screen.js";
import { now, store } from "./store.js";

const MOST_SLOTS_DRAWN = 12;

// Stays open when newer runs arrive, so that nothing is pulled from under the reader.
let lastOpened = null;

export function runsView(id, ...rest) {
  const loaded = isLoaded();
  if (listing.filter === null) return loading();
  const runs = [...store.runs.values()].sort((a, b) => (a.created_at < b.created_at ? 1 : -1));
  if (!runs.length && !id && loaded && !isFiltered()) return welcome();
  const listed = runs.filter(isListed);
  lastOpened = id || (store.runs.has(lastOpened) ? lastOpened : listed[0]?.run_id);
  return h(
    ".runs",
    { class: id && "opened" },
    runList(listed, loaded),
    lastOpened && runDetail(lastOpened, ...rest),
  );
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
        "Pick the models that review your changes, and test them.",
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

function runList(listed, loaded) {
  const unfinished = listed.filter((run) => run.state !== "finished").reverse();
  const finished = listed.filter((run) => run.state === "finished");
  // The list is one stop for Tab, and the arrow keys move within it.
  const stop = listed.find((run) => run.run_id === lastOpened) ?? unfinished[0] ?? finished[0];
  const rows = (runs) => runs.map((run) => row(run, run === stop));
  return h(
    "aside.run-list",
    { "aria-label": "Runs" },
    h(
      ".run-filters",
      searchBox("Filter runs", choice("filter"), (filter) => filterBy({ filter })),
      segments(
        "Kind of run",
        { all: "All", attention: "Needs attention", batches: "Batches" },
        choice("kind", "all"),
        (kind) => filterBy({ kind }),
      ),
    ),
    h(
      ".run-rows",
      {
        onkeydown: moveByArrows,
        "data-scroll": "list",
        "aria-busy": !loaded,
      },
      // One flat list, so that a row keeps the focus when its run finishes.
      h("h2", { key: "queue" }, "Queue", slots()),
      rows(unfinished),
      !unfinished.length &&
        h(
          "p.none",
          { key: "idle" },
          store.overview.unfinished.length ? "None matches." : "Nothing is running.",
        ),
      h("h2", { key: "finished" }, "Finished"),
      rows(finished),
      !finished.length && h("p.none", isFiltered() ? "None matches." : "None yet."),
      listing.more && button("Load older runs", () => showOlder(listed.length)),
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

function row(run, isTabStop) {
  const outcome = runOutcome(run);
  const standing = run.kind === "fix" ? [] : run.findings.filter(stands);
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
      tabindex: isTabStop ? 0 : -1,
      "aria-current": run.run_id === lastOpened || null,
    },
    disc(outcome),
    h("span.what", h("strong", projectName(run)), " ", runTopic(run)),
    h(
      "span.when",
      finished ? timeAgo(run.created_at) : duration(now() - Date.parse(run.created_at)),
    ),
    h("span.how", outcome.label, !finished && run.progress && ` · ${run.progress}`, cause && ` · ${words(cause).toLowerCase()}`),
    h(
      "span.extra",
      finished
        ? worst &&
            h(
              "span.tally",
              { class: worst, title: `The worst is ${worst}` },
              count(standing.length, "finding"),
            )
        : !run.progress && `${done}/${run.lanes.length} done`,
    ),
  );
}

/** Most runs are code reviews, so their branch tells more than their kind. */
function runTopic(run) {
  const kind = runKind(run);
  return (kind === "Code review" && run.subject?.branch) || kind;
}

function moveByArrows(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  const rows = [...event.currentTarget.querySelectorAll(".run-row")];
  rows[rows.indexOf(event.target) + step]?.focus();
  event.preventDefault();
}
