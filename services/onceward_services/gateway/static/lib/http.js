// JSON requests and event streams, for the console and the widget.

export class ApiError extends Error {
  constructor({ kind, message, retryable = false }, status = 0) {
    super(message);
    Object.assign(this, { kind, retryable, status });
  }
}

const UNREACHABLE = {
  kind: "unreachable",
  message: "The server cannot be reached.",
  retryable: true,
};

/** Numbers that a double would change are kept as written: an approver must see the real id. */
export function parseJson(text) {
  if (!/\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_, value, context) =>
    Math.abs(value) > Number.MAX_SAFE_INTEGER && typeof value === "number" && context
      ? JSON.rawJSON(context.source)
      : value,
  );
}

async function send(url, body, { headers, signal, method = "POST" }) {
  const response = await fetch(url, {
    method,
    signal,
    headers: { "Content-Type": "application/json", ...headers },
    body: JSON.stringify(body),
  }).catch((error) => {
    throw signal?.aborted ? error : new ApiError(UNREACHABLE);
  });
  if (response.ok) return response;
  const refusal = await response.json().catch(() => ({}));
  throw new ApiError(refusal.error ?? UNREACHABLE, response.status);
}

export async function post(url, body, options = {}) {
  return parseJson(await (await send(url, body, options)).text());
}

export async function* events(url, body, options = {}) {
  const response = await send(url, body, options);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let partial = "";
  try {
    for (let chunk; !(chunk = await reader.read()).done;) {
      const lines = chunk.value.split("\n");
      lines[0] = partial + lines[0];
      partial = lines.pop();
      for (const line of lines.filter((each) => each.startsWith("data: "))) {
        const event = parseJson(line.slice("data: ".length));
        if (event.error) throw new ApiError(event.error);
        yield event;
      }
    }
  } catch (error) {
    throw error instanceof TypeError ? new ApiError(UNREACHABLE) : error;
  } finally {
    reader.cancel().catch(() => {});
  }
}

const visibilityChange = (signal) =>
  new Promise((resolve) =>
    document.addEventListener("visibilitychange", resolve, { once: true, signal }),
  );

/**
 * Opens a stream again whenever it breaks, until `take` returns true for one of its events.
 * A hidden tab lets go of its stream, since a browser allows only six connections to a host.
 */
export async function resuming(open, take, { signal, onBreak }) {
  for (let pause = 250; !signal.aborted; pause = Math.min(pause * 2, 5000)) {
    if (document.hidden) await visibilityChange(signal);
    const attempt = new AbortController();
    visibilityChange(attempt.signal).then(() => attempt.abort());
    try {
      for await (const event of open(AbortSignal.any([signal, attempt.signal]))) {
        pause = 250;
        if (take(event)) return;
      }
    } catch (error) {
      if (error.name === "AbortError") continue;
      if (!error.retryable) throw error;
    } finally {
      attempt.abort();
    }
    onBreak?.();
    await new Promise((resolve) => setTimeout(resolve, pause));
  }
}
