// Shows the page that the URL's fragment names.
//
// Each page builds elements of its own, which are shown only if it is still the one asked for.
// So a late response has nowhere to land.

import { rpc } from "./api.js";
import { fill, h } from "./dom.js";
import { mayLeave } from "./forms.js";
import { problem } from "./ui.js";

/** `href("runs", {status})`, or `href(["runs", id])`. Empty values are left out. */
export function href(path, query = {}) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  return `#/${[path].flat().map(encodeURIComponent).join("/")}${search.size ? `?${search}` : ""}`;
}

export function go(path, query) {
  location.hash = href(path, query);
}

class Page {
  #ending = new AbortController();
  signal = this.#ending.signal;
  title = "";
  /** Called once the page is in the document. */
  onShown = () => {};

  constructor(reload) {
    const [path, search] = location.hash.slice(2).split("?");
    this.path = (path || "runs").split("/").map(decodeURIComponent);
    this.query = Object.fromEntries(new URLSearchParams(search));
    this.reload = () => this.signal.aborted || reload();
  }

  call(method, request) {
    return rpc(method, request, this.signal);
  }

  /** This page, with other filters. It goes back to the first page of a list. */
  with(changes) {
    return href(this.path, { ...this.query, page: "", ...changes });
  }

  /** Draws what a method returns, and again whenever that changes. */
  async live(method, request, draw) {
    const [box, notice] = [h("div"), h("div")];
    let drawn;
    const refresh = async () => {
      const response = await this.call(method, request);
      const text = JSON.stringify(response);
      fill(notice);
      if (text === drawn) return;
      drawn = text;
      keepingFocus(box, () => fill(box, draw(response)));
    };
    await refresh();
    every(3000, this.signal, () => refresh().catch((error) => fill(notice, problem(error))));
    return h("div", notice, box);
  }

  end() {
    this.#ending.abort();
  }
}

export async function every(milliseconds, signal, step) {
  while (true) {
    await new Promise((resolve) => setTimeout(resolve, milliseconds));
    if (signal?.aborted) return;
    if (!document.hidden) await step();
  }
}

/** Someone on the keyboard stays on the link or field that they were on. */
function keepingFocus(box, redraw) {
  const { activeElement } = document;
  const name = ["name", "href"].find((each) => activeElement.hasAttribute(each));
  const wasInside = box.contains(activeElement);
  redraw();
  if (!wasInside) return;
  const twin =
    name && box.querySelector(`[${name}="${CSS.escape(activeElement.getAttribute(name))}"]`);
  (twin || box).focus({ preventScroll: true });
}

/** `find(path)` imports a page's module. `onShow(page)` is told of each page. */
export function startRouter(outlet, find, onShow) {
  const positions = new Map(JSON.parse(sessionStorage.getItem("onceward.positions")));
  let [page, place, shownPlace] = [null, history.state?.place ?? 0, null];

  async function show() {
    if (shownPlace !== null) positions.set(shownPlace, scrollY);
    page?.end();
    outlet.ariaBusy = "true";
    let content;
    const asked = (page = new Page(show));
    try {
      content = await (await find(asked.path)).default(asked);
    } catch (error) {
      content = h(".page", problem(error));
    }
    if (asked !== page) return;
    keepingFocus(outlet, () => fill(outlet, content));
    outlet.ariaBusy = "false";
    scrollTo(0, positions.get((shownPlace = place)) ?? 0);
    onShow(page);
    page.onShown();
  }

  addEventListener("hashchange", () => {
    const isNew = history.state?.place === undefined;
    const next = isNew ? place + 1 : history.state.place;
    history.replaceState({ ...history.state, place: next }, "");
    if (next === place) return; // Back again, after staying to keep an edit.
    if (!mayLeave()) return history.go(place - next);
    if (isNew) positions.delete(next);
    place = next;
    show();
  });
  addEventListener("pagehide", () => {
    sessionStorage.setItem(
      "onceward.positions",
      JSON.stringify([...positions.set(place, scrollY)]),
    );
  });
  history.scrollRestoration = "manual";
  history.replaceState({ place }, "");
  show();
}
