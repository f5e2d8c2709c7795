// A run's artifacts, as the daemon has rendered them.

import { download, get } from "./api.js";
import { diffBlock } from "./code.js";
import { h } from "./dom.js";
import { allLanes, laneName } from "./format.js";
import { button, callout, command, empty, loading, segments } from "./parts.js";
import { choice, choose } from "./place.js";
import { link } from "./screen.js";
import { fetched } from "./store.js";

const artifactAt = fetched(async (id, path) => {
  const file = await get(`/page/runs/${encodeURIComponent(id)}/artifact`, { path });
  const rendered = file.nodes ? h(".prose", file.nodes.map(build)) : diffBlock(file.text);
  return { ...file, rendered };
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

/** Once the gate is decided, a lane's `artifact` is that of its follow-up. */
function firstAnswer(lane) {
  return lane.follow_up && lane.artifact ? lane.assigned_artifact : lane.artifact;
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
    ...allLanes({ ...run, adjudicator: null }).flatMap((lane) => [
      { name: `${lane.key}.md`, label: laneName(lane), path: firstAnswer(lane) },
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
  const form = choice("form", "rendered");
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
    shown.apply &&
      callout(
        "busy",
        "pidexd applies no patch itself. This command applies it:",
        command(shown.apply),
        button("Download the exact patch", () =>
          download(`/page/runs/${encodeURIComponent(run.run_id)}/patch`, shown.path),
        ),
      ),
    value?.redacted && callout("warn", "What looks like a secret is hidden here, but not in the file"),
    value?.altered &&
      callout("warn", "The file has line ends or bytes that this page cannot show as they are"),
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
              (chosen) => choose({ form: chosen }),
            ),
          ),
          !value ? loading() : form === "source" ? h("pre.source", value.text) : value.rendered,
        ),
  ];
}
