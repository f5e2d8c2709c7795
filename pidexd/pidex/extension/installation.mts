/** How to start the pidexd that installed this folder. */

import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

export const REINSTALL = "Run `pidexd install-extension` again, then /reload.";

/** pidexd's helper is told this folder, so that it can refuse an extension of another version. */
export const HELPER = [
  "pidexd.cli.extension_link",
  fileURLToPath(new URL(".", import.meta.url)),
] as const;

export interface Command {
  program: string;
  args: string[];
  env: NodeJS.ProcessEnv;
}

export function pythonModule(name: string, ...words: string[]): Command {
  let installation: { python: string; environment: Record<string, string> };
  try {
    installation = JSON.parse(readFileSync(new URL("installation.json", import.meta.url), "utf8"));
  } catch (error) {
    throw new Error(`pidexd's extension is not fully installed: ${error}. ${REINSTALL}`);
  }
  // The places belong together, so a root in Pi's own environment replaces them all.
  const places = process.env.PIDEXD_ROOT ? {} : installation.environment;
  // Without -P, a file in the project could pass for one of Python's modules.
  const args = ["-P", "-m", name, ...words];
  return { program: installation.python, args, env: { ...places, ...process.env } };
}
