// The services' methods, and the session in which they are called.

import { events, post, resuming } from "./http.js";

const KEY = "onceward.key";
const ROLES = ["caller", "approver", "operator", "service"];

export const session = { identity: null, version: "", onEnd: () => {} };

const headers = () => ({ "Onceward-Console-Key": localStorage.getItem(KEY) ?? "" });

/** `rpc("executor/GetRun", {run_id})`. Pages read through `page.call`, which ends with the page. */
export async function rpc(method, request = {}, signal = undefined) {
  try {
    return await post(`api/${method}`, request, { headers: headers(), signal });
  } catch (error) {
    if (error.status === 401 && session.identity) session.onEnd();
    throw error;
  }
}

export const hasEnded = (run) => ["completed", "failed", "cancelled"].includes(run.status);

/** Gives `take` each step of a run after the event `after`, exactly once, until the run ends. */
export function watchRun(run_id, after, take, options) {
  const open = (signal) => {
    const request = { run_id, after_sequence: after, follow: true };
    return events("api/executor/WatchRun", request, { headers: headers(), signal });
  };
  const step = (each) => {
    after = each.event?.sequence ?? after;
    take(each);
    return each.run && hasEnded(each.run);
  };
  return resuming(open, step, options);
}

export async function identify() {
  Object.assign(session, await rpc("admin/WhoAmI"));
}

export async function signIn(token) {
  localStorage.setItem(KEY, (await post("session", { token })).key);
  await identify();
}

export async function signOut() {
  localStorage.removeItem(KEY);
  await post("session", {}, { method: "DELETE" });
}

/** Only decides what to offer. The services decide what is allowed. */
export const hasRole = (role) =>
  session.identity.roles.some((held) => ROLES.indexOf(held) >= ROLES.indexOf(role));
