// Calls to the daemon. The token stays in this page's address and memory: no cookie, no storage.

const authorization = {
  Authorization: `Bearer ${new URLSearchParams(location.search).get("token")}`,
};

class ApiError extends Error {
  constructor({ code, message }) {
    super(message);
    this.code = code;
  }
}

async function send(path, options) {
  let response;
  try {
    response = await fetch(path, { ...options, headers: authorization, credentials: "omit" });
  } catch {
    throw new ApiError({ code: "offline", message: "the daemon does not answer" });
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
  for (let chunk; !(chunk = await reader.read()).done;) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data: ")) onEvent(JSON.parse(line.slice(6)));
  }
}
