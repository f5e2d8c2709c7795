// A finding's proof: what its script did before the change, on the change, and with the patch.

import { codeBlock, diffBlock } from "./code.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";
import { folded, pill } from "./parts.js";

const STATUSES = {
  proven: { tone: "warn", icon: "shield", label: "Proven" },
  // It is not green, since a proof that passes clears nothing.
  "not-reproduced": { tone: "quiet", icon: "dash", label: "Not reproduced" },
  inconclusive: { tone: "quiet", icon: "dash", label: "Proof inconclusive" },
  "not-run": { tone: "quiet", icon: "dash", label: "Proof not run" },
};
const FAILS_ON_BASE =
  "It also fails before the change: either the defect is older, or the code that it calls is new.";
const RESULTS = { passes: ["good", "check"], fails: ["bad", "cross"] };

export function proofPill(finding) {
  return finding.proof && finding.state !== "fixed" && pill(STATUSES[finding.proof_status]);
}

export function proofSection(finding) {
  const { script, patch, before, after, note } = finding.proof;
  const part = (title, block) => h("figure", h("figcaption", title), block);
  const output = (title, text) =>
    typeof text === "string" && part(title, codeBlock(text.trimEnd() || "It printed nothing."));
  // What a fixed finding's script did is history, so it stays behind the fold.
  const isHistory = finding.state === "fixed";
  return h(
    ".proof",
    !isHistory && trials(finding),
    note && !isHistory && h("p", `About its proof: ${note}.`),
    folded("proof", isHistory ? "Its proof, as it last failed" : "Proof", [
      script && part("Script", codeBlock(script.trimEnd())),
      output("Output on the reviewed code", before),
      patch && part("Patch", diffBlock(patch)),
      output("Output with the patch", after),
      finding.proof.on_base === "fails" && h("p.since", FAILS_ON_BASE),
    ]),
  );
}

/** List each result that is known. An inconclusive proof's note tells the rest. */
function trials({ proof, proof_status: status }) {
  const isProven = status === "proven";
  const known = Object.entries({
    // A failure there says little, since the script may call code that is new.
    "Before the change": proof.on_base === "passes" && "passes",
    "With the change": { proven: "fails", "not-reproduced": "passes" }[status],
    "With the patch": isProven && proof.patch && "passes",
  }).filter(([, result]) => result);
  if (!known.length) return null;
  function trial([when, result]) {
    const [tone, mark] = RESULTS[result];
    return h("li", { class: tone }, icon(mark), h("span", `${when}, it `, h("strong", result)));
  }
  return h(
    ".trials",
    isProven && proof.on_base === "passes" && h("strong", "This worked before your change."),
    h("ol", { "aria-label": "What its script does" }, known.map(trial)),
  );
}
