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
  primary: { state: string; artifact: string | null; ruling: string | null } | null;
  subject: { inputs: string[] } | null;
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
  // Counted in looks and not by the clock, which jumps when the machine wakes from sleep.
  let unanswered = 0;
  let waiting = true;
  const silence = new AbortController();
  const look = async () => {
    if (++unanswered * PROGRESS_MS > RESTART_PATIENCE_MS) return silence.abort();
    const latest = await link.get<Run>(route(run.run_id), silence.signal);
    unanswered = 0;
    if (waiting) onProgress(latest);
  };
  const interrupted = AbortSignal.any([silence.signal, ...(signal ? [signal] : [])]);
  onProgress(run);
  const timer = setInterval(() => look().catch(() => {}), PROGRESS_MS);
  try {
    for (;;) {
      try {
        return await link.get(`${route(run.run_id)}?wait=true`, interrupted);
      } catch (error) {
        if (signal?.aborted) return await cancel(link, run);
        if (silence.signal.aborted) {
          throw new Refusal("connection-lost", `no answer on ${link.greeting.socket} for 30 s`);
        }
        const passing = error instanceof Refusal && PASSING.includes(error.code);
        if (!passing || !link.greeting.daemon) throw error;
        await sleep(PROGRESS_MS / 2);
      }
    }
  } finally {
    waiting = false;
    clearInterval(timer);
    silence.abort();
  }
}
