// The Settings view while the `lanes` setting is in use. Each change is written at once.

import { call } from "./api.js";
import { h } from "./dom.js";
import { modelName } from "./format.js";
import { configErrors, forgetTest, healthOf, laneActions, warningNote } from "./health.js";
import { icon } from "./icons.js";
import { laneHealth } from "./outcomes.js";
import { button, callout, pill } from "./parts.js";
import { pickModel } from "./picker.js";
import { notify } from "./screen.js";
import { refreshStatus, store } from "./store.js";

export function laneListView() {
  const { agents, ok, config_path: path } = store.status;
  const lanes = agents.find(({ trigger }) => trigger === "after-implementation").provider_models;
  const editable = ok && store.overview.lanes_editable;
  return h(
    ".page.settings",
    h(
      "header.page-heading",
      h(
        "div",
        h("h1", "Reviewers"),
        h("p", "Every review runs all of these. They are ", h("code", "lanes"), ` in ${path}.`),
      ),
    ),
    !store.overview.lanes_editable &&
      callout("busy", "These lanes are read-only", h("p", "PIDEXD_LANES sets them.")),
    configErrors(h("p", "Mend the file in an editor; this page follows it.")),
    ok &&
      h(
        "section.card.agent",
        { "aria-label": "Lanes" },
        h(
          ".pairs",
          lanes.map((lane, index) => laneRow(lane, index, editable && lanes)),
          editable && button("Add a lane", () => choose(lanes), { key: "add", icon: "plus" }),
        ),
      ),
  );
}

async function change(edit) {
  await call("POST", "/page/lanes", edit).finally(refreshStatus);
  notify("Saved. The next run uses these lanes.");
}

async function choose(lanes, replaced) {
  const chosen = await pickModel("a lane", lanes);
  if (!chosen) return;
  if (replaced) forgetTest(replaced.lane_id);
  await change({ add: modelName(chosen), remove: replaced && modelName(replaced) });
}

/** `lanes` is false if they cannot be edited. */
function laneRow(lane, index, lanes) {
  const name = modelName(lane);
  const health = healthOf(lane.lane_id);
  return h(
    ".pair",
    { key: index, role: "group", "aria-label": name },
    h(
      ".listed-lane",
      h("strong", name),
      lanes && button("Change", () => choose(lanes, lane), { "aria-label": `Change ${name}` }),
      lanes.length > 1 &&
        button(icon("cross"), () => change({ remove: name }), { "aria-label": `Remove ${name}` }),
    ),
    warningNote(health),
    h(".pair-health", pill(laneHealth(health)), laneActions(health)),
  );
}
