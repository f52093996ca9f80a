// The chat widget. It lives in a shadow root, so that its styles and its host's stay apart.

import { fill, h, newId, oncePerFrame } from "../lib/dom.js";
import { events, post, resuming } from "../lib/http.js";
import { icon } from "../lib/icons.js";
import { markdown } from "../lib/markdown.js";

const ENDED = ["completed", "failed", "cancelled"];
const NOTES = {
  queued: "Working…",
  running: "Working…",
  suspended: "A person needs to look at this. The reply will appear here.",
  failed: "Something went wrong, and this was not finished.",
  cancelled: "This was stopped.",
};

export function mount(tag) {
  const host = h("div", { id: "onceward-chat", hidden: true });
  const sheet = (path, more) =>
    h("link", { rel: "stylesheet", href: new URL(path, import.meta.url).href, ...more });
  const widget = new Widget(tag);
  const onload = () => {
    host.hidden = false;
    if ("open" in tag.dataset) widget.toggle();
  };
  host
    .attachShadow({ mode: "open" })
    .append(
      sheet("../styles/theme.css"),
      sheet("../styles/content.css"),
      sheet("widget.css", { onload }),
      widget.panel,
      widget.launcher,
    );
  if (document.body) document.body.append(host);
  else addEventListener("DOMContentLoaded", () => document.body.append(host));
}

class Widget {
  #tag;
  #title = h("h2", "Chat");
  #log = h(".log", { role: "log" });
  #trouble = h(".trouble", { role: "alert" });
  #text = h("textarea", {
    rows: 1,
    maxlength: 4000,
    required: true,
    placeholder: "Write a message",
    "aria-label": "Message",
  });
  #watching = null;
  #question = null;
  #messageId = newId();
  #sending = false;
  #loading = null;
  #watched = null;

  constructor(tag) {
    this.#tag = tag;
    const quiet = (name, label, onclick) =>
      h("button.quiet", { type: "button", "aria-label": label, title: label, onclick }, icon(name));
    const composer = h(
      "form",
      { onsubmit: (event) => this.#submit(event) },
      this.#text,
      h("button.send", { "aria-label": "Send" }, icon("step")),
    );
    this.#text.addEventListener("input", () => (this.#messageId = newId()));
    this.#text.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      composer.requestSubmit();
    });
    this.launcher = h(
      "button.launcher",
      { "aria-label": "Open chat", "aria-expanded": "false", onclick: () => this.toggle() },
      icon("chat"),
    );
    this.panel = h(
      "section.panel",
      {
        hidden: true,
        "aria-label": "Chat",
        onkeydown: ({ key }) => key === "Escape" && this.toggle(),
      },
      h(
        "header",
        this.#title,
        quiet("again", "New conversation", () => this.#open(newId())),
        quiet("cross", "Close chat", () => this.toggle()),
      ),
      this.#log,
      this.#trouble,
      composer,
    );
  }

  toggle() {
    this.panel.hidden = !this.panel.hidden;
    this.launcher.ariaExpanded = String(!this.panel.hidden);
    (this.panel.hidden ? this.launcher : this.#text).focus();
    if (!this.#watching) this.#open(localStorage.getItem(this.#storageKey) ?? newId());
  }

  get #storageKey() {
    return `onceward.thread.${this.#tag.dataset.widget}`;
  }

  /** The ticket is read for each request, so a page can renew it by changing the attribute. */
  #request(send, action, body, signal = this.#watching.signal) {
    const { widget, ticket } = this.#tag.dataset;
    const url = new URL(`widget/${encodeURIComponent(widget)}/${action}`, this.#tag.src);
    return send(url, body, {
      headers: { Authorization: `Bearer ${ticket}` },
      signal,
    });
  }

  #report = (error) => error.name === "AbortError" || fill(this.#trouble, error.message);

  #open(thread) {
    this.#watching?.abort();
    this.#watching = new AbortController();
    this.#watched = Promise.resolve();
    this.#question = null;
    localStorage.setItem(this.#storageKey, (this.thread = thread));
    this.#loading = this.#request(post, "thread", { thread }).then(({ title, greeting, turns }) => {
      fill(this.#title, title);
      fill(this.#trouble);
      fill(this.#log, greeting && h(".reply", markdown(greeting)));
      for (const turn of turns) this.#add(turn);
    }, this.#report);
  }

  async #submit(event) {
    event.preventDefault();
    const text = this.#text.value.trim();
    if (!text || this.#sending) return;
    this.#sending = true;
    try {
      await this.#loading;
      const question = this.#question;
      if (question) {
        await this.#request(post, "answer", { question_id: question.id, text });
        question.answered(text);
      } else {
        this.#add(
          await this.#request(post, "send", { thread: this.thread, id: this.#messageId, text }),
        );
      }
      this.#text.value = "";
      fill(this.#trouble);
    } catch (error) {
      this.#report(error);
    }
    this.#sending = false;
  }

  #add(first) {
    const reply = h(".reply");
    let [turn, draft] = [first, ""];
    const draw = oncePerFrame(() => {
      const sources = turn.citations.map(({ number, title }) =>
        h(".note", h("span.cite", number), title),
      );
      const text = turn.question?.text ?? (ENDED.includes(turn.status) ? turn.output : draft);
      const atEnd = this.#log.scrollHeight - this.#log.scrollTop - this.#log.clientHeight < 160;
      fill(
        reply,
        markdown(text, turn.citations),
        sources,
        !turn.question && NOTES[turn.status] && h(".note", NOTES[turn.status]),
      );
      if (atEnd) this.#log.scrollTop = this.#log.scrollHeight;
    });
    const take = (event) => {
      if (event.turn) turn = event.turn;
      else
        [turn, draft] = [
          { ...turn, status: "running", question: null },
          (event.reset ? "" : draft) + event.text,
        ];
      const { run_id, question } = turn;
      const answered = (text) =>
        reply.before(h(".reply", markdown(question.text)), h(".said", text));
      if (question || this.#question?.run_id === run_id)
        this.#question = question && { ...question, run_id, answered };
      draw();
      return ENDED.includes(turn.status);
    };
    this.#log.append(h(".said", turn.input), reply);
    this.#log.scrollTop = this.#log.scrollHeight;
    if (take({ turn })) return;
    const open = (signal) => this.#request(events, "watch", { run_id: turn.run_id }, signal);
    const { signal } = this.#watching;
    // A session's runs take turns, so one stream at a time misses nothing.
    this.#watched = this.#watched.then(() => resuming(open, take, { signal })).catch(this.#report);
  }
}
