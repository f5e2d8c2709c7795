// A batch's tasks: what each was asked to do, and what came of it.

import { h } from "./dom.js";
import { modelName, words } from "./format.js";
import { laneOutcome } from "./outcomes.js";
import { facts, pill } from "./parts.js";
import { link } from "./screen.js";

export function tasksPanel(run) {
  return run.lanes.map((lane) => taskCard(run, lane));
}

function taskCard(run, lane) {
  const { task } = lane;
  const to = (label, ...rest) => h("a", { href: link("runs", run.run_id, ...rest) }, label);
  return h(
    "article.card.finding.task",
    { key: lane.key, "aria-label": lane.lane_id },
    h("header", h("h2", lane.lane_id), pill(laneOutcome(lane))),
    facts("reasons", {
      Task: task.scope,
      Kind: `${words(task.category)}, ${task.risk_tier}`,
      Agent: `${lane.agent} (${modelName(lane)})`,
      Folder: h("span.path", task.workspace),
      [task.changing ? "May change" : "Looks at"]: task.target_paths.join(", "),
      Approved: task.approved !== null && (task.approved ? "Yes" : "No"),
      "Tools not enforced": task.tools_unenforced,
      Outcome: lane.message ?? lane.routing_reason,
    }),
    h(
      "footer.links",
      lane.artifact && to("Report", "artifacts", `${lane.key}.md`),
      lane.patch && to("Patch", "artifacts", `${lane.key}.patch`),
      task.changing && lane.status === "success" && !lane.patch && h("span", "It changed nothing"),
      lane.started_at && to("Log", "logs", lane.key),
    ),
  );
}
