/** PIDEX starts a Pi for each agent. The stand-in asks the scripted provider itself. */

import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";

export async function answerOf(model) {
  const models = JSON.parse(readFileSync(join(homedir(), ".pi/agent/models.json"), "utf8"));
  const body = JSON.stringify({ model, messages: [{ role: "user", content: "Go." }] });
  const url = `${models.providers.mock.baseUrl}/chat/completions`;
  const answer = await (await fetch(url, { method: "POST", body })).json();
  return answer.choices[0].message.content;
}
