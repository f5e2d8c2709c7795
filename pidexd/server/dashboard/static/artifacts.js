// A run's artifacts, as the daemon has rendered them.

import { get } from "./api.js";
import { diffBlock } from "./code.js";
import { h } from "./dom.js";
import { laneName } from "./format.js";
import { callout, command, empty, facts, loading, segments } from "./parts.js";
import { link } from "./screen.js";
import { fetched } from "./store.js";

let form = "rendered";

const artifactAt = fetched(async (id, path) => {
  const { text, nodes, truncated } = await get(`/page/runs/${encodeURIComponent(id)}/artifact`, {
    path,
  });
  return { text, truncated, rendered: nodes ? h(".prose", nodes.map(build)) : diffBlock(text) };
});

function build(node) {
  if (typeof node === "string") return node;
  const [tag, attributes, ...children] = node;
  const outward = tag === "a" && {
    target: "_blank",
    rel: "noopener noreferrer",
    title: attributes.href,
  };
  const element = h(tag, { ...attributes, ...outward }, children.map(build));
  return tag === "table" ? h(".wide", { tabindex: 0 }, element) : element;
}

export function artifactsOf(run) {
  return [
    {
      name: "merge",
      label: run.kind === "batch" ? "Synthesis" : "Merge",
      path: run.merge_artifact ?? run.adjudicator?.artifact,
    },
    {
      name: "primary",
      label: "Primary review",
      path: run.primary?.state === "ready" && run.primary.artifact,
    },
    ...run.lanes.flatMap((lane) => [
      { name: `${lane.key}.md`, label: laneName(lane), path: lane.artifact, task: lane.task },
      {
        name: `${lane.key}.patch`,
        label: `${laneName(lane)} (patch)`,
        path: lane.patch,
        apply: lane.task?.apply_command,
      },
    ]),
  ].filter((artifact) => artifact.path);
}

export function artifactsPanel(run, name) {
  const artifacts = artifactsOf(run);
  if (!artifacts.length) {
    const why =
      run.state === "finished" ? "This run published none." : "Each appears as its lane finishes.";
    return empty("file", "No artifacts", h("p", why));
  }
  const shown = artifacts.find((artifact) => artifact.name === name) ?? artifacts[0];
  // A merge is completed, and a sandbox's files are archived, only after the lane has ended.
  const settlesLate = shown.name === "merge" || run.project_mode === "project-pipeline";
  const { value, error } = artifactAt(run.run_id, shown.path, settlesLate && run.state);
  return [
    h(
      "nav.chips",
      { "aria-label": "Artifacts" },
      artifacts.map((artifact) =>
        h(
          "a",
          {
            href: link("runs", run.run_id, "artifacts", artifact.name),
            "aria-current": artifact === shown || null,
          },
          artifact.label,
        ),
      ),
    ),
    shown.task && taskFacts(shown.task),
    shown.apply &&
      callout("busy", "Nothing has been applied. To apply this patch:", command(shown.apply)),
    value?.truncated && callout("warn", "This file is long, so only its start is shown"),
    error
      ? callout("bad", "This artifact cannot be shown", h("p", error.message))
      : h(
          ".card.document",
          h(
            "header",
            h("span.path", shown.path),
            segments(
              "Form",
              { rendered: "Rendered", source: "Source" },
              form,
              (chosen) => (form = chosen),
            ),
          ),
          !value ? loading() : form === "source" ? h("pre.source", value.text) : value.rendered,
        ),
  ];
}

function taskFacts(task) {
  return facts("card details", {
    Task: task.scope,
    "Risk tier": task.risk_tier,
    "May change": task.changing && task.target_paths.join(", "),
    "Tools not enforced": task.tools_unenforced,
  });
}
