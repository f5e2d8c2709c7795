/** What the extension remembers. It is kept in the session, so it follows a reload or a fork. */

import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";

export const TRIGGERS = ["after-plan", "after-implementation"] as const;
export type Trigger = (typeof TRIGGERS)[number];

export const STAGES: Record<Trigger, { author: string; primary: string; later: string[] }> = {
  "after-plan": {
    author: "pidex-planner",
    primary: "pidex-critic",
    later: ["pidex-designer", "pidex-implementer"],
  },
  "after-implementation": {
    author: "pidex-implementer",
    primary: "pidex-code-reviewer",
    later: ["pidex-security", "pidex-qa", "pidex-uat", "pidex-devops"],
  },
};

export interface Decision {
  runId: string;
  gate: string;
  /** The primary's approval. It has closed PIDEX's gate, so it serves the later rounds too. */
  approval?: { pipelineId: string; artifact: string };
}

export type Note =
  | { kind: "words"; text: string; opensPipeline: boolean }
  | { kind: "authored" | "primary-reviewed"; trigger: Trigger; project?: string; artifact?: string }
  | { kind: "started"; trigger: Trigger; runId: string }
  | ({ kind: "decided"; trigger: Trigger } & Decision)
  | { kind: "released" };

export interface Round {
  /** When the plan or the code was last worked on. Runs from before then saw something else. */
  authoredAt: number;
  /** What the planner or the implementer wrote last. */
  artifact?: string;
  /** A run that was started, and whose gate has not been asked for. */
  runId?: string;
  /** The primary has reviewed, and the gate has not been asked for. */
  owed?: boolean;
  decision?: Decision;
}

export interface Task {
  beganAt: number;
  inPipeline: boolean;
  words: string[];
  project?: string;
  rounds: Record<Trigger, Round>;
}

const ENTRY = "pidexd";
const LONGEST_WORDS = 20_000;
// PIDEX's /pidex sends the orchestrator a long briefing, whose last paragraph quotes the user.
const BRIEFING = /\n\nInitial user task: (?:not provided;.*|([\s\S]*))$/;
const PIDEX_SKILL = /^\/(?:skill:)?(?:pidex|pd)(?:\s|$)/;
const ATTACHED_FILE = /<file name="[^"]*">[\s\S]*?<\/file>/g;

export function note(pi: ExtensionAPI, entry: Note): void {
  pi.appendEntry(ENTRY, entry);
}

/** Taken as typed: by the time that it is a message, a skill's or a template's text is in it. */
export function recordUsersWords(pi: ExtensionAPI): void {
  pi.on("input", ({ text, source }) => {
    const briefing = source === "extension" && BRIEFING.exec(text);
    if (source !== "extension" || briefing) {
      const words = briefing ? (briefing[1] ?? "") : text.replace(ATTACHED_FILE, "");
      const opensPipeline = Boolean(briefing) || PIDEX_SKILL.test(text);
      note(pi, { kind: "words", text: words.trim().slice(0, LONGEST_WORDS), opensPipeline });
    }
    return { action: "continue" };
  });
}

function newTask(beganAt: number): Task {
  const rounds = { "after-plan": { authoredAt: 0 }, "after-implementation": { authoredAt: 0 } };
  return { beganAt, inPipeline: false, words: [], rounds };
}

/** A task begins with /pidex. Without PIDEX, it also ends when its implementation has passed. */
export function currentTask(ctx: ExtensionContext): Task {
  let task = newTask(Date.parse(ctx.sessionManager.getHeader()?.timestamp ?? "") || 0);
  for (const entry of ctx.sessionManager.getBranch()) {
    if (entry.type !== "custom" || entry.customType !== ENTRY) continue;
    const noted = entry.data as Note;
    const time = Date.parse(entry.timestamp);
    if (noted.kind === "words") {
      const last = task.rounds["after-implementation"];
      const passed = last.decision?.gate === "continue" && !last.runId;
      if (noted.opensPipeline || (passed && !task.inPipeline)) task = newTask(time);
      task.inPipeline ||= noted.opensPipeline;
      if (noted.text) task.words.push(noted.text);
    } else {
      apply(task, noted, time);
    }
  }
  return task;
}

function apply(task: Task, noted: Exclude<Note, { kind: "words" }>, time: number): void {
  if (noted.kind === "released") {
    for (const round of Object.values(task.rounds)) round.owed = round.decision = undefined;
    return;
  }
  const round = task.rounds[noted.trigger];
  if (noted.kind === "started") {
    round.runId = noted.runId;
  } else if (noted.kind === "decided") {
    // A run that was cancelled or blocked may have ended before it read the approval.
    const decision = { ...noted, approval: noted.approval ?? round.decision?.approval };
    task.rounds[noted.trigger] = { authoredAt: round.authoredAt, artifact: round.artifact, decision };
  } else {
    task.project = noted.project ?? task.project;
    if (noted.kind === "authored") Object.assign(round, { authoredAt: time, artifact: noted.artifact });
    else Object.assign(round, { owed: true, decision: undefined });
  }
}
