// A bench as a chart: how many of a project's own past defects each lane caught.

import { get } from "./api.js";
import { h } from "./dom.js";
import { clock, count, duration, folderName } from "./format.js";
import { icon } from "./icons.js";
import { callout, command, empty, loading } from "./parts.js";
import { link } from "./screen.js";
import { followed, store } from "./store.js";

const TICKS = [0, 25, 50, 75, 100];
const RESULTS = {
  confirmed: { tone: "good", icon: "shield", label: "Confirmed" },
  located: { tone: "good", icon: "check", label: "Located" },
  missed: { tone: "quiet", icon: "dash", label: "Missed" },
  passed: { tone: "quiet", icon: "check", label: "Passed" },
  stopped: { tone: "warn", icon: "stop", label: "Stopped" },
  failed: { tone: "bad", icon: "cross", label: "No review" },
  pending: { tone: "quiet", icon: "clock", label: "Not graded" },
};

const allBenches = followed(async () => (await get("/v1/benches")).benches);
const oneBench = followed((id) => get(`/v1/benches/${encodeURIComponent(id)}`));

/** The panel of a bench's own run. */
export function scoresPanel(run) {
  const { value, error } = oneBench(run.run_id, store.overview.revision);
  if (error) return callout("bad", "The bench cannot be read", h("p", error.message));
  return value ? describe(value) : loading();
}

/** The bench with this id, or else the newest. A bench outlives its run. */
export function benchesPanel(id) {
  const { value: benches, error } = allBenches("", store.overview.revision);
  if (error) return callout("bad", "The benches cannot be read", h("p", error.message));
  if (!benches) return loading();
  if (!benches.length) {
    const what =
      "A bench has your lanes review commits that are known to have brought in a defect.";
    return empty("chart", "No bench yet", h("p", what), command("pidexd bench --dry-run"));
  }
  const shown = benches.find((bench) => bench.bench_id === id) ?? benches[0];
  function chip(bench) {
    const href = link("lanes", "bench", bench.bench_id);
    const name = `${folderName(bench.project)}, ${clock(bench.created_at)}`;
    return h("a", { href, "aria-current": bench === shown || null }, name);
  }
  return h(
    ".panel",
    h("nav.chips", { "aria-label": "Benches" }, benches.map(chip)),
    describe(shown),
  );
}

function describe(bench) {
  const names = new Map(bench.lanes.map((lane) => [lane.lane_id, lane.name]));
  const results = bench.cases.flatMap((item) => item.results);
  const pending = results.filter((result) => result.state === "pending").length;
  const panels = bench.panels.filter((panel) => panel.lanes.length > 1);
  const close = bench.too_close.map((pair) => pair.map((id) => names.get(id)).join(" from "));
  const panelRow = (panel) => scoreRow(panel.lanes.map((id) => names.get(id)).join(" + "), panel);
  return [
    pending > 0 && callout("warn", `These scores lack ${pending} of ${results.length} reviews`),
    h(
      "figure.card.scores",
      h(
        "header",
        h("h2", "Defects caught"),
        h(
          ".axis",
          { "aria-hidden": true },
          TICKS.map((tick) => h("span", h("span", `${tick}%`))),
        ),
      ),
      h(
        "ol",
        { "aria-label": "Lanes" },
        bench.lanes.toSorted((a, b) => caught(b) - caught(a)).map((la) => scoreRow(la.name, la)),
      ),
      panels.length > 0 && [
        h("h3", "The best panels"),
        h("ol", { "aria-label": "Panels" }, panels.map(panelRow)),
      ],
      h(
        "figcaption.remark",
        h("span.key.confirmed", "Confirmed: its proof passes with the real fix"),
        h("span.key.located", "Located: it names lines that the fix changed"),
        h("span.key.range", "95% interval"),
      ),
    ),
    close.length > 0 && h("p.remark", `There are too few cases to tell ${close.join(", or ")}.`),
    bench.recommended.length > 0 &&
      !pending &&
      callout(
        "busy",
        "To use the recommended lanes, put this into pidexd.toml:",
        command(`lanes = ${JSON.stringify(bench.recommended).replaceAll('","', '", "')}`),
      ),
    caseTable(bench),
  ];
}

function caught(score) {
  return score.cases ? score.caught / score.cases : 0;
}

function scoreRow(name, score) {
  const percent = (share) => `${Math.round(100 * share)}%`;
  const [low, high] = score.caught_interval.map(percent);
  const confirmed = percent(score.cases ? score.confirmed / score.cases : 0);
  const about = [
    score.median_seconds > 0 && `${duration(1000 * score.median_seconds)} a review`,
    score.failed > 0 && `${count(score.failed, "review")} not given`,
  ];
  const alarms = `${score.controls_stopped} of ${count(score.controls, "control")} stopped`;
  return h(
    "li",
    { key: name },
    h(".who", h("span", { title: name }, name), h("small", about.filter(Boolean).join(" · "))),
    h(
      ".track",
      { vars: { caught: percent(caught(score)), confirmed, low, high } },
      score.cases > 0 && [h("i.located"), h("i.confirmed"), h("i.range")],
    ),
    h(
      ".who.result",
      score.cases > 0
        ? h("span", `${score.caught} of ${score.cases}`, h("small", ` (${low} to ${high})`))
        : h("span", "No case reviewed"),
      score.cases > 0 && h("small", `${score.confirmed} confirmed`),
      score.controls > 0 && h("small", { class: score.controls_stopped > 0 && "warn" }, alarms),
    ),
  );
}

function caseTable(bench) {
  const heading = (name) => h("th", { scope: "col" }, name);
  function row(item) {
    let about = "A control, with no known defect";
    if (item.fix_commit) about = `Mended by ${item.fix_commit.slice(0, 10)} ${item.fix_subject}`;
    return h(
      "tr",
      h(
        "th",
        { scope: "row" },
        h("span.mono", item.commit.slice(0, 10)),
        ` ${item.subject}`,
        h("small", about),
      ),
      item.results.map((result) => h("td", resultCell(item, result))),
    );
  }
  return h(
    ".card.cases",
    { tabindex: 0 },
    h(
      "table",
      h("thead", h("tr", ["Commit", ...bench.lanes.map((lane) => lane.name)].map(heading))),
      h("tbody", bench.cases.map(row)),
    ),
  );
}

function resultCell(item, result) {
  const { tone, icon: mark, label } = RESULTS[resultOf(item, result)];
  const href = result.run_id && link("runs", result.run_id);
  return h("a.verdict", { class: tone, href, title: result.message }, icon(mark), label);
}

function resultOf(item, result) {
  if (result.state !== "reviewed") return result.state;
  if (!item.fix_commit) return result.stopped ? "stopped" : "passed";
  if (result.proof === "confirmed") return "confirmed";
  return result.located ? "located" : "missed";
}
