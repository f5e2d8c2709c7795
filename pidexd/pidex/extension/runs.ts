/** The parts of the run object that the extension reads, and the wait for a run's gate. */

import { setTimeout as sleep } from "node:timers/promises";
import { type Link, Refusal } from "./link.ts";

export interface Lane {
  lane_id: string;
  status: string;
  verdict: string | null;
  error: string | null;
  warning_type: string | null;
  message: string | null;
  duration_ms: number | null;
}

export interface Run {
  run_id: string;
  pipeline_id: string | null;
  trigger: string;
  state: string;
  gate: string | null;
  skipped: string | null;
  reviewed: boolean;
  error: string | null;
  message: string | null;
  route_to: string | null;
  merge_artifact: string | null;
  task_checked: boolean;
  warnings: string[];
  config_errors: string[];
  primary: { state: string; artifact: string | null } | null;
  lanes: Lane[];
  findings: Record<string, string | number | null>[];
  created_at: string;
  finished_at: string | null;
}

const PROGRESS_MS = 500;
const RESTART_PATIENCE_MS = 30_000;
const PASSING = ["connection-lost", "daemon-stopping"];

export function route(runId: string): string {
  return `/v1/runs/${encodeURIComponent(runId)}`;
}

export function cancel(link: Link, run: Run): Promise<Run> {
  return link.post(`${route(run.run_id)}/cancel`);
}

/** An abort cancels the run, since lanes cost money. A restart of the daemon is waited out. */
export async function untilFinished(
  link: Link,
  run: Run,
  signal: AbortSignal | undefined,
  onProgress: (run: Run) => void,
): Promise<Run> {
  if (run.state === "finished") return run;
  let heardAt = Date.now();
  let waiting = true;
  const look = async () => {
    const latest = await link.get(route(run.run_id));
    heardAt = Date.now();
    if (waiting) onProgress(latest);
  };
  onProgress(run);
  const timer = setInterval(() => look().catch(() => {}), PROGRESS_MS);
  try {
    for (;;) {
      try {
        return await link.get(`${route(run.run_id)}?wait=true`, signal);
      } catch (error) {
        if (signal?.aborted) return await cancel(link, run);
        const passing = error instanceof Refusal && PASSING.includes(error.code);
        const patient = link.greeting.daemon && Date.now() - heardAt < RESTART_PATIENCE_MS;
        if (!passing || !patient) throw error;
        await sleep(PROGRESS_MS / 2);
      }
    }
  } finally {
    waiting = false;
    clearInterval(timer);
  }
}
