// One run: its gate first, then how it got there.

import { artifactsOf, artifactsPanel } from "./artifacts.js";
import { scoresPanel } from "./bench.js";
import { diffBlock, withCode } from "./code.js";
import { h } from "./dom.js";
import { findingsPanel } from "./findings.js";
import {
  allLanes,
  clock,
  count,
  duration,
  inOwnWords,
  isForPidex,
  laneName,
  projectName,
  runKind,
  sentence,
  words,
} from "./format.js";
import { icon } from "./icons.js";
import { logsPanel } from "./logs.js";
import { gateCause, runOutcome, stands } from "./outcomes.js";
import { button, callout, disc, empty, facts, loading, pill, timeAgo } from "./parts.js";
import { ask } from "./question.js";
import { link } from "./screen.js";
import { cancelRun, knownRun, now, store } from "./store.js";
import { subjectCard } from "./subject.js";
import { tasksPanel } from "./tasks.js";
import { timeline } from "./timeline.js";
import { triesPanel } from "./tries.js";

const PANELS = new Map([
  ["tasks", tasksPanel],
  ["tries", triesPanel],
  ["scores", scoresPanel],
  ["findings", findingsPanel],
  ["artifacts", artifactsPanel],
  ["logs", logsPanel],
  ["details", detailsPanel],
]);
const PROGRESS = {
  queued: "It starts when a slot is free.",
  running: "Each lane works inside its own write fence.",
  "waiting-for-primary":
    "The merge needs the pipeline’s own review, which has not been handed in yet.",
  adjudicating: "The lanes’ findings are being checked and merged.",
};
const WAYS_ON = {
  "too-few-lanes": "Try again, or pass unreviewed with `--require-lanes 0`.",
  "incomplete-review": "Split the change, or pass it as it is with `--allow-partial`.",
};
const FIRST_PANELS = { test: "logs", batch: "tasks", fix: "tries", bench: "scores" };

export function runDetail(id, panel, item) {
  const run = knownRun(id);
  const back = h("a.back", { href: link("runs") }, icon("left"), "All runs");
  if (!run) {
    const error = store.runErrors.get(id);
    return h(
      "article.run",
      { key: id },
      back,
      error ? empty("search", "This run cannot be shown", h("p", error)) : loading(),
    );
  }
  const first = FIRST_PANELS[run.kind] ?? "findings";
  const shown = panelsOf(run).includes(panel) ? panel : first;
  return h(
    "article.run",
    { key: id, tabindex: -1, "data-scroll": id },
    back,
    heading(run),
    gate(run),
    subjectCard(run),
    h(
      ".card.notes",
      notes("bad", "The config has errors", run.config_errors),
      notes("busy", "Next steps", run.batch?.next_actions),
      notes("warn", "Conflicts", run.batch?.conflicts),
      notes("warn", count(run.warnings.length, "warning"), run.warnings.map((text) => inOwnWords(run, text))),
    ),
    run.lanes.length > 0 && timeline(run),
    allLanes(run)
      .filter((lane) => lane.fence.violations.length)
      .map(violations),
    tabs(run, shown),
    h("section.panel", { key: shown, "aria-label": words(shown) }, PANELS.get(shown)(run, item)),
  );
}

function panelsOf(run) {
  if (run.kind === "bench") return ["scores", "details"];
  const own = { batch: ["tasks", "findings"], fix: ["tries"] }[run.kind] ?? ["findings"];
  return [...own, "artifacts", "logs", "details"];
}

function heading(run) {
  const end = run.finished_at ? Date.parse(run.finished_at) : now();
  return h(
    "header.run-heading",
    h(
      "div",
      h("h1", projectName(run), " ", h("span", runKind(run))),
      h(
        "p.meta",
        h("span.mono", run.run_id),
        h("span", timeAgo(run.created_at)),
        h("span", icon("clock"), duration(end - Date.parse(run.created_at))),
        run.subject?.file_count > 0 &&
          h("span", icon("file"), `${count(run.subject.file_count, "file")} changed`),
        run.fence && h("span", icon("shield"), `${run.fence} fence`),
      ),
    ),
    run.state !== "finished" && cancelControl(run.run_id),
  );
}

/** Asks twice, since lanes that have been paid for are lost. */
function cancelControl(id) {
  function cancel() {
    return ask({
      title: "Cancel this run?",
      text: "The work of lanes that have not finished is lost.",
      agree: "Stop its lanes",
      refuse: "Keep running",
      danger: true,
      work: () => cancelRun(id),
    });
  }
  return h(".actions", button("Cancel run", cancel, { key: "cancel", icon: "cross" }));
}

function gate(run) {
  const outcome = runOutcome(run);
  const unreviewed = run.kind === "review" && run.gate === "continue" && !run.reviewed;
  const cause = gateCause(run);
  const said = run.message ?? (run.progress && `${sentence(run.progress)}…`) ?? PROGRESS[run.state] ?? "";
  const route = (run.primary || run.pipeline_id) && run.route_to;
  return h(
    "section.gate",
    { class: outcome.tone, "aria-label": "Gate", "aria-live": "polite" },
    disc(outcome),
    h(
      "div",
      h("h2", outcome.label, cause && h("code", cause)),
      h("p.message", withCode(inOwnWords(run, said))),
      !isForPidex(run) && WAYS_ON[run.error] && h("p.way-on", withCode(WAYS_ON[run.error])),
      unreviewed && h("p", "The gate says continue, but no lane gave a second opinion."),
    ),
    route && h("p.route", h("span", "Route to"), h("strong", icon("arrow"), route)),
  );
}

function notes(tone, title, lines) {
  return (
    lines?.length > 0 &&
    callout(
      tone,
      title,
      h(
        "ul",
        lines.map((line) => h("li", withCode(line))),
      ),
    )
  );
}

function violations(lane) {
  const { violations: listed, violation_count: total, preview, backend } = lane.fence;
  const prevented = backend === "overlay";
  return h(
    "section.card.violations",
    { key: `violations ${lane.key}` },
    h(
      "header",
      h(
        "h2",
        icon("shield"),
        `${laneName(lane)} ${prevented ? "tried to change" : "changed"} ${count(total || listed.length, "file")}`,
      ),
      h(
        "p",
        prevented ? "Your files are untouched." : "Check these files: pidexd reverts nothing.",
      ),
    ),
    h(
      "ul",
      { tabindex: 0 },
      listed.map(({ path, change }) =>
        h("li", pill({ tone: "bad", label: words(change) }), h("code", path)),
      ),
      total > listed.length && h("li", `and ${total - listed.length} more`),
    ),
    preview && diffBlock(preview),
  );
}

function tabs(run, shown) {
  const counts = { findings: run.findings.filter(stands).length, artifacts: artifactsOf(run).length };
  return h(
    "nav.tabs",
    { "aria-label": "Parts of the run" },
    panelsOf(run).map((name) =>
      h(
        "a",
        { href: link("runs", run.run_id, name), "aria-current": name === shown || null },
        words(name),
        counts[name] > 0 && h("span.count", counts[name]),
      ),
    ),
  );
}

function detailsPanel(run) {
  const { subject, primary } = run;
  const paths = (list) => list?.length > 0 && list.map((path) => h("span.path", path));
  const unlisted = subject ? subject.file_count - subject.files.length : 0;
  return facts("card details", {
    Project: paths([run.project_id ?? run.project]),
    "Replay of": run.replay_of && paths([run.replay_of]),
    Mode: run.project_mode,
    Trigger: run.trigger,
    Pipeline: run.pipeline_id,
    Plan: run.plan_key,
    Started: clock(run.created_at),
    Finished: run.finished_at && clock(run.finished_at),
    Gate: run.gate && [run.gate, run.error && ` (${run.error})`],
    "Primary review": primary && (primary.verdict ?? primary.state),
    "Previous round":
      run.previous_run_id &&
      h("a", { href: link("runs", run.previous_run_id) }, run.previous_run_id),
    Resumed: run.resumes > 0 && count(run.resumes, "time"),
    Base: subject?.base && `${subject.base.slice(0, 10)} (${subject.base_source})`,
    Inputs: paths(subject?.inputs),
    "Changed files": subject?.file_count > 0 && [
      paths(subject.files),
      unlisted > 0 && `and ${unlisted} more`,
    ],
  });
}
