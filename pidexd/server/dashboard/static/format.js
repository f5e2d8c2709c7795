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
  return run.project_id ?? (run.project.split("/").pop() || "/");
}

export function runKind(run) {
  if (run.kind !== "review") return run.kind === "test" ? "Lane test" : words(run.kind);
  return run.trigger === "after-plan" ? "Plan review" : "Code review";
}

export function allLanes(run) {
  return run.adjudicator ? [...run.lanes, run.adjudicator] : run.lanes;
}

export function laneName(lane) {
  return { merge: "Adjudicator", task: lane.lane_id }[lane.role] ?? (lane.model || lane.provider);
}

export function modelName({ provider, model }) {
  return model ? `${provider}/${model}` : provider;
}
