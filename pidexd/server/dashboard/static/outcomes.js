// How each state of a run or a lane is told: in words, an icon and a colour, never colour alone.

import { words } from "./format.js";

const look = (tone, icon, label) => ({ tone, icon, label });

const UNFINISHED = {
  queued: look("quiet", "clock", "Queued"),
  running: look("busy", "spinner", "Running"),
  "waiting-for-primary": look("busy", "clock", "Waiting for the primary"),
  adjudicating: look("busy", "spinner", "Adjudicating"),
};
const GATES = {
  continue: look("good", "check", "Continue"),
  "needs-correction": look("warn", "back", "Needs correction"),
  blocked: look("bad", "stop", "Blocked"),
  cancelled: look("quiet", "cross", "Cancelled"),
};
const WARNINGS = {
  "usage-limit-or-balance": "Usage limit or balance",
  "auth-failed": "Sign-in failed",
};

export const SEVERITIES = ["critical", "high", "medium", "low", "info"];

export function runOutcome(run) {
  if (run.state !== "finished") return UNFINISHED[run.state];
  if (run.kind === "test" && run.gate !== "cancelled") {
    return run.gate === "continue"
      ? look("good", "check", "Test passed")
      : look("bad", "cross", "Test failed");
  }
  if (run.kind === "fix" && run.gate === "continue") {
    return run.fixing.tries.length ? look("good", "check", "Mended") : look("quiet", "skip", "Nothing to mend");
  }
  if (run.kind === "fix" && run.gate === "needs-correction") return look("warn", "back", "Not mended");
  if (run.kind === "bench" && run.gate === "continue") return look("good", "chart", "Graded");
  // A review that did not happen must not look like an approval.
  if (run.kind === "review" && run.gate === "continue" && !run.reviewed) {
    return run.skipped ? look("quiet", "skip", "Skipped") : look("warn", "alert", "Not reviewed");
  }
  return GATES[run.gate];
}

/** The code that says why, where the outcome alone does not. */
export function gateCause(run) {
  return (run.gate === "blocked" && run.kind !== "test" && run.error) || run.skipped;
}

export function warningName(type) {
  return WARNINGS[type] ?? words(type ?? "warning");
}

export function laneOutcome(lane) {
  switch (lane.status) {
    case "success":
      // Whether its edits are any good is for the try's checks to say.
      if (lane.role === "fix") return look("quiet", "file", "Answered");
      if (lane.no_review) return look("warn", "alert", "No review");
      // A review with no verdict may well hold grave findings, so it must not look approving.
      if (lane.form && lane.verdict === "COMPLETE") return look("quiet", "file", "Answered");
      return ["REJECTED", "BLOCKED"].includes(lane.verdict)
        ? look("warn", "back", words(lane.verdict))
        : look("good", "check", words(lane.verdict ?? "answered"));
    case "failed":
      if (lane.error === "write-fence-violation") return look("bad", "shield", "Broke its fence");
      return look(
        "bad",
        "cross",
        warningName(lane.error === "child-pi-failed" ? lane.warning_type : lane.error),
      );
    case "skipped":
      return look("quiet", "skip", "Skipped");
    case "cancelled":
      return GATES.cancelled;
    default:
      return UNFINISHED[lane.status];
  }
}

/** `health` is a lane as the page's overview has it. */
export function laneHealth(health) {
  if (health.cooldown_until) return look("warn", "clock", "Cooling down");
  if (health.new_login) return look("quiet", "dash", "New login, not tried yet");
  if (health.warning_active) return look("bad", "alert", warningName(health.warning_type));
  if (health.last_status === "success") return look("good", "check", "Healthy");
  return look("quiet", "dash", health.last_status === "cleared" ? "Cleared" : "Not tried yet");
}

/** Whether a finding is open, and bears on its run's change. */
export function stands(finding) {
  return finding.state === "open" && !finding.elsewhere;
}
