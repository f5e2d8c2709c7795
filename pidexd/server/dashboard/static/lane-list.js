// The Settings view unless PIDEX's lane file is in use. Each change is written at once.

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
  const { agents, ok } = store.status;
  const path = store.overview.settings_file;
  const lanes = agents.find(({ trigger }) => trigger === "after-implementation").provider_models;
  const { lanes_editable: isInFile, settings_error: settingsError } = store.overview;
  const editable = ok && isInFile && !settingsError;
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
    !isInFile && readOnly("PIDEXD_LANES sets them."),
    configErrors(h("p", "Mend the file in an editor; this page follows it.")),
    isInFile && settingsError && readOnly("Mend the file in an editor; this page follows it."),
    ok &&
      h(
        "section.card.agent",
        { "aria-label": "Lanes" },
        h(
          ".pairs",
          lanes.map((lane, index) => laneRow(lane, index, editable && lanes)),
          !lanes.length &&
            h(".pair", { key: "none" }, "No lane is set up, so nothing is reviewed."),
          editable && button("Add a lane", () => choose(lanes), { key: "add", icon: "plus" }),
        ),
      ),
  );
}

function readOnly(reason) {
  return callout("busy", "These lanes are read-only", h("p", reason));
}

async function change({ add, remove }) {
  const edit = await call("POST", "/page/lanes", { add, remove }).finally(refreshStatus);
  async function undo() {
    await call("POST", "/page/lanes/undo", edit).finally(refreshStatus);
    notify("The change is undone.");
  }
  const done = [remove && `removed ${remove}`, add && `added ${add}`].filter(Boolean).join(" and ");
  notify(`${done}. The next run uses these lanes.`, { undo });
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
