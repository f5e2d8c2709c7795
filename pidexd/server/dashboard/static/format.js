// Numbers, times and names for a person.

import { now } from "./store.js";

const CLOCK = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "medium" });

export function count(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

export function duration(milliseconds) {
  const seconds = Math.max(0, milliseconds) / 1000;
  if (seconds > 0 && seconds < 0.1) return `${Math.round(milliseconds)}ms`;
  if (seconds < 9.95) return `${Number(seconds.toFixed(1))}s`;
  const whole = Math.round(seconds);
  if (whole < 60) return `${whole}s`;
  const [large, small, units] =
    whole < 3600
      ? [Math.floor(whole / 60), whole % 60, "ms"]
      : [Math.floor(whole / 3600), Math.floor((whole % 3600) / 60), "hm"];
  return `${large}${units[0]}${small ? ` ${small}${units[1]}` : ""}`;
}

export function ago(time) {
  const minutes = Math.floor((now() - Date.parse(time)) / 60_000);
  if (!(minutes >= 1)) return "just now";
  if (minutes < 60) return `${minutes}m ago`;
  return minutes < 1440 ? `${Math.floor(minutes / 60)}h ago` : `${Math.floor(minutes / 1440)}d ago`;
}

export function clock(time) {
  return Date.parse(time) ? CLOCK.format(Date.parse(time)) : "";
}

export function sentence(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** "APPROVED_WITH_COMMENTS" or "auth-failed", as words. */
export function words(code) {
  return sentence(String(code).toLowerCase().replace(/[-_]/g, " "));
}

export function splitLaneId(id) {
  const [agent, provider, ...model] = id.split(":");
  return { agent, provider, model: model.join(":") };
}

export function projectName(run) {
  if (run.kind === "test") return run.lanes[0]?.model ?? "Lane";
  return run.project_id ?? folderName(run.project);
}

export function folderName(path) {
  return path.split("/").pop() || "/";
}

export function runKind(run) {
  if (run.kind !== "review") return run.kind === "test" ? "Lane test" : words(run.kind);
  if (run.replay_of) return "Bench review";
  if (run.subject?.fix_run_id) return "Review of a fix";
  return run.trigger === "after-plan" ? "Plan review" : "Code review";
}

/** Every Project Sandbox calls its project /workspace, so the id tells them apart. */
export function projectKey(run) {
  return run.project_mode === "project-pipeline" ? run.project_id : run.project;
}

/** Whether PIDEX's names mean something to whoever reads of this run. */
export function isForPidex(run) {
  return Boolean(run.primary || run.pipeline_id) || run.project_mode !== "host-direct";
}

/** Name a lane as `--lane` takes it. Any other source of a finding keeps its name. */
export function reviewerName(source) {
  if (source === "primary") return "the primary review";
  if (source === "adjudicator") return "the adjudicator";
  if (!source.includes(":")) return source;
  return modelName(splitLaneId(source)).replace(/\/default$/, "");
}

/** Outside PIDEX, put the lanes' names in place of their ids. */
export function inOwnWords(run, text) {
  if (isForPidex(run)) return text;
  return run.lanes.reduce((said, { lane_id: id }) => said.split(id).join(reviewerName(id)), text);
}

export function allLanes(run) {
  const calls = run.lanes.flatMap((lane) => [lane, followUpOf(run, lane)]);
  return [...calls, run.adjudicator].filter(Boolean);
}

export function followUpOf(run, lane) {
  return lane.follow_up ? run.follow_ups.find((call) => call.lane_id === lane.lane_id) : null;
}

export function isBuiltIn(lane) {
  return lane.role === "merge" && lane.provider === "pidexd";
}

export function gaveReview(lane) {
  return lane.status === "success" && !lane.no_review;
}

export function laneName(lane) {
  if (lane.role === "fix") return words(lane.lane_id);
  if (lane.key.endsWith(".follow-up")) return `${laneName({ ...lane, key: "" })} (asked again)`;
  if (lane.model === "default" && lane.role === "secondary") return lane.provider;
  return { merge: "Adjudicator", task: lane.lane_id }[lane.role] ?? (lane.model || lane.provider);
}

/** What tells lanes apart: `sh` and `sh/default` are one lane. */
export function modelKey({ provider, model }) {
  return `${provider}/${model || "default"}`;
}

export function modelName({ provider, model }) {
  return model ? `${provider}/${model}` : provider;
}
