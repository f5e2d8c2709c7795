// The Lanes view: which lanes work now, and which have been worth their price.

import { get } from "./api.js";
import { benchesPanel } from "./bench.js";
import { h } from "./dom.js";
import { ago, count, duration, splitLaneId } from "./format.js";
import { configErrors, healthOf, laneActions, warningNote } from "./health.js";
import { icon } from "./icons.js";
import { laneHealth } from "./outcomes.js";
import { callout, empty, facts, loading, pill, segments, timeAgo } from "./parts.js";
import { choice, choose } from "./place.js";
import { link } from "./screen.js";
import { followed, store } from "./store.js";

const PERIODS = { 7: "7 days", 30: "30 days", 365: "Year" };
const KINDS = { "pidex-code-reviewer": "Code reviews", "pidex-critic": "Plan reviews" };
const BARS = { good: "Found something", quiet: "Nothing new", bad: "Failed" };

const recordsFor = followed(async (days) => (await get("/v1/lanes", { days })).lanes);
let records = null;

export function lanesView(part, benchId) {
  const isBench = part === "bench";
  const tab = (label, isShown, ...parts) =>
    h("a", { href: link("lanes", ...parts), "aria-current": isShown || null }, label);
  const days = choice("days", "30");
  return h(
    ".page",
    h(
      "header.page-heading",
      h(
        "div",
        h("h1", "Lanes"),
        h("p", "Which reviewers work right now, and which earn their place."),
      ),
      !isBench && segments("Period", PERIODS, days, (chosen) => choose({ days: chosen })),
    ),
    h(
      "nav.tabs",
      { "aria-label": "Parts of the lanes" },
      tab("Health and record", !isBench),
      tab("Bench", isBench, "bench"),
    ),
    isBench ? benchesPanel(benchId) : recordsPanel(days),
  );
}

function recordsPanel(days) {
  const { value, error } = recordsFor(days);
  // The last ones stay up while the next are fetched.
  records = value ?? records;
  return [
    configErrors(),
    error && callout("bad", "The lanes’ records cannot be read", h("p", error.message)),
    records ? groups() : !error && loading(),
  ];
}

function groups() {
  const { agents, warnings } = store.status;
  const idsOf = (agent) => agent.provider_models.map((model) => model.lane_id);
  const others = new Set([
    ...warnings.map(({ lane }) => String(lane)),
    ...records.map((record) => record.lane_id),
  ]);
  for (const id of agents.flatMap(idsOf)) others.delete(id);
  const sections = [
    ...agents.map((agent) => group(...heading(agent), idsOf(agent), agent)),
    group("Other lanes", "not in the config", [...others]),
  ].filter(Boolean);
  if (!sections.length) {
    return empty(
      "chart",
      "No lanes yet",
      h(
        "p",
        "A lane is one reviewer, such as a model or a linter. Its health and its record will appear here.",
      ),
      h("a.button.primary", { href: link("settings") }, "Choose models", icon("arrow")),
    );
  }
  return sections;
}

function heading({ agent, trigger }) {
  return [KINDS[agent], store.overview.uses_pidex && `${agent}, ${trigger.replace("-", " ")}`];
}

function group(title, note, ids, agent) {
  return (
    ids.length > 0 &&
    h(
      "section.lane-group",
      { key: title },
      h("h2", title, " ", h("span", note)),
      h(
        ".lane-cards",
        ids.map((id) => laneCard(id, agent)),
      ),
    )
  );
}

function laneCard(id, agent) {
  const { agent: agentName, provider, model } = splitLaneId(id);
  const health = healthOf(id);
  const record = records.find((record) => record.lane_id === id);
  const listed = agent?.provider_models.find((lane) => lane.lane_id === id);
  const switchedOff = agent && !(store.status.enabled && agent.enabled && listed.enabled);
  const lastTried = health.last_attempt_at ?? record?.recent.at(-1).finished_at;
  return h(
    "article.card.lane",
    { key: id, "aria-label": id },
    h(
      "header",
      h("h3", model || provider || id),
      h("p", provider, " · ", agent ? `${listed.effort} effort` : (KINDS[agentName] ?? agentName)),
      h(
        ".pills",
        agent && !store.status.ok
          ? pill({ tone: "bad", icon: "alert", label: "Config error" })
          : (agent || health.warning_active) && pill(laneHealth(health)),
        switchedOff && pill({ tone: "quiet", label: "Off" }),
      ),
    ),
    record ? [chart(record), figures(record)] : h("p.no-record", "No review in this period."),
    warningNote(health),
    h("footer", h("span", lastTried && ["Last ran ", timeAgo(lastTried)]), laneActions(health)),
  );
}

function figures(record) {
  const percent = (share) => (share === null ? "–" : `${Math.round(share * 100)}%`);
  return facts("figures", {
    Runs: record.runs,
    Failed: record.failures,
    "Median time": record.median_ms === null ? "–" : duration(record.median_ms),
    Findings: record.findings,
    Accepted: percent(record.share_accepted),
    "Found alone": record.found_alone,
  });
}

/** A bar for each recent run: its height is the time taken, and its colour what came of it. */
function chart({ recent }) {
  const longest = Math.max(1, ...recent.map((run) => run.duration_ms));
  const toneOf = (run) => (!run.succeeded ? "bad" : run.accepted ? "good" : "quiet");
  const tally = Object.entries(BARS).map(
    ([tone, label]) => `${label}: ${recent.filter((run) => toneOf(run) === tone).length}`,
  );
  return h(
    "figure.chart",
    h(
      ".bars",
      {
        role: "group",
        "aria-label": `The last ${count(recent.length, "run")}. ${tally.join(". ")}.`,
      },
      h("span.scale", duration(longest)),
      recent.map((run) =>
        h("a", {
          key: run.run_id,
          class: toneOf(run),
          href: link("runs", run.run_id),
          tabindex: -1,
          title: `${ago(run.finished_at)}, ${duration(run.duration_ms)}: ${run.succeeded ? `${run.accepted} of ${count(run.findings, "new finding")} accepted` : "no review"}`,
          vars: { height: `${(100 * run.duration_ms) / longest}%` },
        }),
      ),
    ),
    h(
      "figcaption",
      h("span", "Time per run"),
      Object.entries(BARS).map(([tone, label]) => h("span.key", { class: tone }, label)),
    ),
  );
}
