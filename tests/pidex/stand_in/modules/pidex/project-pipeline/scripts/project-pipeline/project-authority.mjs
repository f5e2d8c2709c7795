/** A Project Sandbox's record, and the host folder that it was imported from. */

import { readFileSync } from "node:fs";
import { join } from "node:path";

export function resolveProjectPipelineAuthority({ pidexRoot, projectId }) {
  const file = join(pidexRoot, "state/sandbox-projects", `${projectId}.json`);
  const record = JSON.parse(readFileSync(file, "utf8"));
  return { file, record, projectRoot: record.source.ref };
}
