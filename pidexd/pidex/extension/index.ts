/** pidexd's extension for Pi. `pidexd install-extension` copies this folder and keeps it current. */

import { fileURLToPath } from "node:url";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { registerCommand } from "./command.ts";
import { guardHandOffs } from "./guard.ts";
import { registerReviewTool } from "./review-tool.ts";
import { recordUsersWords } from "./session.ts";

const CHILD_MARKS = ["PIDEX_CHILD", "PIDEX_PROJECT_PIPELINE_CHILD"];
// Whatever an orchestrator starts inherits this, also through extensions that set no mark.
const ORCHESTRATOR = "PI_PIDEXD_ORCHESTRATOR";

export default function (pi: ExtensionAPI) {
  if (CHILD_MARKS.some((name) => process.env[name] === "1")) return;
  process.env[ORCHESTRATOR] ||= String(process.pid);
  if (process.env[ORCHESTRATOR] !== String(process.pid)) return;

  // PIDEX reads this as it loads, and Pi loads packages such as PIDEX after this folder.
  const wrapper = fileURLToPath(new URL("project-pipeline.mts", import.meta.url));
  process.env.PIDEX_PROJECT_PIPELINE_ORCHESTRATOR_SCRIPT ??= wrapper;

  registerCommand(pi);
  recordUsersWords(pi);
  registerReviewTool(pi);
  guardHandOffs(pi);
}
