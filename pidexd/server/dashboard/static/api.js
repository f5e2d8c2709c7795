// Calls to the daemon. The token stays in this page's address and memory: no cookie, no storage.

const authorization = {
  Authorization: `Bearer ${new URLSearchParams(location.search).get("token")}`,
};

let connection = new AbortController();

class ApiError extends Error {
  constructor({ code, message }) {
    super(message);
    this.code = code;
  }
}

// The daemon writes to the event stream every 15 seconds, so a longer silence is a lost network.
const SILENCE_MS = 40_000;

async function send(path, options) {
  let response;
  try {
    const { signal } = connection;
    const always = { headers: authorization, credentials: "omit" };
    response = await fetch(path, { signal, ...options, ...always });
  } catch {
    throw new ApiError({ code: "offline", message: "the daemon does not answer; try again once it does" });
  }
  if (!response.ok) throw new ApiError((await response.json()).error);
  return response;
}

export async function call(method, path, body) {
  return (await send(path, { method, body: body && JSON.stringify(body) })).json();
}

export function get(path, query) {
  return call("GET", query ? `${path}?${new URLSearchParams(query)}` : path);
}

/** Abandon the calls that are under way. On a dead connection they would never end. */
export function hangUp() {
  connection.abort();
  connection = new AbortController();
}

/** A link could not send the token in a header. */
export async function download(route, path) {
  const response = await send(`${route}?${new URLSearchParams({ path })}`);
  const href = URL.createObjectURL(await response.blob());
  Object.assign(document.createElement("a"), { href, download: path.split("/").pop() }).click();
  URL.revokeObjectURL(href);
}

/** Resolves when the stream ends. EventSource could not send the token in a header. */
export async function readEvents({ signal, onOpen, onEvent }) {
  const response = await send("/v1/events", { signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  onOpen();
  let rest = "";
  for (;;) {
    const silence = setTimeout(() => reader.cancel(), SILENCE_MS);
    const chunk = await reader.read().finally(() => clearTimeout(silence));
    if (chunk.done) return;
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data: ")) onEvent(JSON.parse(line.slice(6)));
  }
}
