// Lay a user's edits of the lane config over a file that has changed meanwhile.

const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);
const isObject = (value) => value?.constructor === Object;
const nameOf = (lane) => `${lane.provider}/${lane.model}`;

/** Both sides' changes to `base`. Where both changed one field, `mine` wins. */
export function merge(base, mine, theirs) {
  if (same(mine, base)) return theirs;
  if (same(theirs, base)) return mine;
  if ([base, mine, theirs].every(Array.isArray)) return mergeLanes(base, mine, theirs);
  if (![base, mine, theirs].every(isObject)) return mine;
  const keys = Object.keys({ ...theirs, ...mine });
  return Object.fromEntries(keys.map((key) => [key, merge(base[key], mine[key], theirs[key])]));
}

/**
 * The changes from `base` to `theirs` that `merged` lacks, each as {path, theirs, mine}.
 * A lane's step in a path is its name, and a value that one side does not have is undefined.
 */
export function clashes(base, theirs, merged, path = []) {
  if (same(theirs, base) || same(theirs, merged)) return [];
  const [before, after, kept] = [base, theirs, merged].map(byName);
  if (!isObject(after) || !isObject(kept)) return [{ path, theirs, mine: merged }];
  return Object.keys({ ...before, ...after }).flatMap((key) =>
    clashes(before?.[key], after[key], kept[key], [...path, key]),
  );
}

function byName(value) {
  if (!Array.isArray(value) || !value.every(isObject)) return value;
  return Object.fromEntries(value.map((lane) => [nameOf(lane), lane]));
}

function mergeLanes(base, mine, theirs) {
  const myVersions = versions(base, mine);
  const theirVersions = versions(base, theirs);
  const merged = theirs.map((lane) => {
    const index = theirVersions.indexOf(lane);
    return index < 0 ? lane : mergeLane(base[index], myVersions[index], lane);
  });
  // A lane that the file has dropped comes back only if it was edited here.
  const onlyMine = mine.filter((lane) => {
    const index = myVersions.indexOf(lane);
    return index < 0 || (!theirVersions[index] && !same(lane, base[index]));
  });
  const byName = new Map([...merged.filter(Boolean), ...onlyMine].map((l) => [nameOf(l), l]));
  return [...byName.values()];
}

function mergeLane(base, mine, theirs) {
  // Removing a lane here does not remove another model that the file has put in its place.
  if (!mine) return nameOf(theirs) === nameOf(base) ? null : theirs;
  // A provider and its model only make sense together.
  const { provider, model } = nameOf(mine) === nameOf(base) ? theirs : mine;
  return { ...merge(base, mine, theirs), provider, model };
}

/** For each lane of `base`, what became of it: the same model, or a new one in its position. */
function versions(base, changed) {
  const known = new Set(base.map(nameOf));
  return base.map((lane, index) => {
    const kept = changed.find((other) => nameOf(other) === nameOf(lane));
    if (kept) return kept;
    const successor = changed[index];
    return successor && !known.has(nameOf(successor)) ? successor : null;
  });
}
