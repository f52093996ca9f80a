// Adding files to a knowledge base.

import { rpc } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { dialog, field, form, input } from "../lib/forms.js";
import { href } from "../lib/router.js";
import { button, muted, notice } from "../lib/ui.js";

// In base64 it must fit a request of 64 MiB.
const MAX_FILE_BYTES = 45 * 2 ** 20;

const base64 = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",")[1] ?? "");
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });

export async function uploadButton(page, base = "") {
  const { file_suffixes } = await page.call("knowledge/GetCapabilities");
  return button(
    "Upload files",
    () => dialog("Upload files", (_, done) => uploadForm(page, base, file_suffixes, done)),
    "primary",
  );
}

function uploadForm(page, initial, suffixes, done) {
  const picker = input("files", {
    type: "file",
    multiple: true,
    required: true,
    accept: suffixes.join(","),
  });
  const progress = h("span", { role: "status" });

  async function upload({ base, users }) {
    const named = users
      .split(",")
      .map((user) => user.trim())
      .filter(Boolean);
    const audience = named.length ? { users: named } : null;
    const totals = { added: 0, replaced: 0, unchanged: 0, rejected: [] };
    for (const file of picker.files) {
      fill(progress, muted(`Adding ${file.name}…`));
      if (file.size > MAX_FILE_BYTES) {
        totals.rejected.push({
          source: file.name,
          reason: "It is over 45 MiB. Add it with `onceward knowledge add`.",
        });
        continue;
      }
      const files = [{ name: file.name, data: await base64(file), audience }];
      const result = await rpc("knowledge/AddDocuments", { base, files }).finally(() =>
        fill(progress),
      );
      for (const key of ["added", "replaced", "unchanged"]) totals[key] += result[key];
      totals.rejected = totals.rejected.concat(result.rejected);
    }
    const finish = () => {
      done();
      if (base === initial || !(totals.added + totals.replaced + totals.unchanged)) page.reload();
      else location.hash = href(["knowledge", base]);
    };
    element.replaceWith(
      h(".stack", outcome(totals), h(".actions.end", button("Done", finish, "primary"))),
    );
  }

  const element = form(
    upload,
    field(
      "Base",
      input("base", {
        value: initial,
        required: true,
        pattern: "[A-Za-z0-9._\\-]{1,64}",
        placeholder: "policies",
      }),
      "Letters, digits, dots and dashes. A new name makes a new base.",
    ),
    field("Files", picker, `${suffixes.join(" ")}. A file replaces the document of the same name.`),
    field(
      "Only for these users",
      input("users", { placeholder: "Separate names with commas" }),
      "Left empty, everyone can read a new document, and an old one keeps its audience.",
    ),
    h(".actions.end", progress, h("button.primary", "Upload")),
  );
  return element;
}

function outcome({ added, replaced, unchanged, rejected }) {
  return [
    notice(
      added + replaced ? "good" : "plain",
      `${number(added)} added, ${number(replaced)} replaced, ${number(unchanged)} unchanged.`,
    ),
    rejected
      .slice(0, 20)
      .map(({ source, reason }) => notice("bad", h("strong", source), `: ${reason}`)),
    rejected.length > 20 && muted(`${number(rejected.length - 20)} more were rejected.`),
  ];
}
