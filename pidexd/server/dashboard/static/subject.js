// What a run reviewed, what it left out, and whether the code has moved on since.

import { h } from "./dom.js";
import { count } from "./format.js";
import { icon } from "./icons.js";
import { pill } from "./parts.js";
import { link } from "./screen.js";

const SOURCES = {
  "working-tree": "The working tree",
  staged: "The staged changes",
  commit: "One commit",
  range: "A range of commits",
  inputs: "The inputs",
  mended: "The code as a fix has mended it",
};
const POSTS = {
  pending: { tone: "quiet", icon: "clock", label: "Not posted yet" },
  posted: { tone: "good", icon: "check", label: "Posted" },
  outdated: { tone: "warn", icon: "alert", label: "Outdated" },
  failed: { tone: "bad", icon: "alert", label: "Could not be posted" },
};
const UNSEEN = ["unreadable", "too-large"];

export function subjectCard(run) {
  const { subject } = run;
  if (!subject?.tree) return null;
  const incomplete = subject.omitted.some(({ reason }) => UNSEEN.includes(reason));
  return h(
    "section.card.subject",
    { "aria-label": "Subject" },
    h(
      "header",
      h("h2", SOURCES[subject.source] ?? "The subject"),
      subject.branch && h("span", "on ", h("code", subject.branch)),
      subject.base && h("span", "since ", h("code", subject.base.slice(0, 10))),
      h("span", { title: subject.tree }, "tree ", h("code", subject.tree.slice(0, 10))),
      run.previous_run_id && h("a", { href: link("runs", run.previous_run_id) }, "Previous round"),
      subject.fix_run_id && h("a", { href: link("runs", subject.fix_run_id) }, "The fix"),
      run.fixing && h("a", { href: link("runs", run.fixing.run_id) }, "The review that it mends"),
      run.pull_request && pullRequest(run.pull_request),
      subject.stale && pill({ tone: "warn", icon: "alert", label: "Changed during the review" }),
      incomplete && pill({ tone: "warn", icon: "alert", label: "Not all of it was reviewed" }),
    ),
    subject.omitted_count > 0 && omissions(subject),
  );
}

function pullRequest({ url, number, post, message }) {
  const outward = { href: /^https?:/.test(url) && url, target: "_blank", rel: "noreferrer" };
  return [
    h("a", outward, `Pull request ${number}`),
    post && pill(POSTS[post]),
    message && h("span", message),
  ];
}

function omissions({ omitted, omitted_count: total }) {
  return h(
    "details.folded",
    h("summary", icon("down"), `${count(total, "changed file")} left out of the prompts`),
    h(
      "ul",
      omitted.map(({ path, reason }) =>
        h(
          "li",
          pill({ tone: UNSEEN.includes(reason) ? "warn" : "quiet", label: reason }),
          h("span.path", path),
        ),
      ),
      total > omitted.length && h("li", `and ${total - omitted.length} more`),
    ),
  );
}
