// Refreshes the live parts of a page, and adds a few shortcuts. Every page also works without it.

const REFRESH_MS = 3000;
const TIMEOUT_MS = 10000;

/**
 * Replaces each part of the page that has changed, unless the user has selected text in it.
 * A `data-live` part makes the page refresh. A `data-follows` part is updated only along with one.
 * @param {Document} fresh
 * @returns {boolean} Whether every part is now up to date.
 */
function update(fresh) {
  let isUpToDate = true;
  for (const part of document.querySelectorAll("[data-live], [data-follows]")) {
    const next = fresh.getElementById(part.id);
    if (!next || next.isEqualNode(part)) continue;
    const selection = getSelection();
    if (selection?.type === "Range" && selection.containsNode(part, true)) {
      isUpToDate = false;
      continue;
    }
    const controls = "a, button";
    const index = [...part.querySelectorAll(controls)].findIndex((el) => el.matches(":focus"));
    part.replaceWith(next);
    const focused = next.querySelectorAll(controls)[index];
    if (focused instanceof HTMLElement) focused.focus({ preventScroll: true });
  }
  return isUpToDate;
}

/**
 * @returns {Promise<string>} Why the page could not be updated, or an empty string if it was.
 */
async function refresh() {
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (response.redirected) return "Your session has ended. Load the page again to sign in.";
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    const error = fresh.getElementById("trouble")?.textContent;
    if (!response.ok) return error ?? `The answer was HTTP ${response.status}.`;
    return update(fresh) ? "" : "It waits while text is selected.";
  } catch {
    return "The gateway does not answer.";
  }
}

/**
 * Refreshes the page while it is visible. If a refresh fails, the banner says so until one
 * succeeds, so that old figures are never mistaken for current ones.
 * @param {HTMLElement} banner
 */
async function keepFresh(banner) {
  let asOf = new Date();
  while (document.querySelector("[data-live]")) {
    await new Promise((wake) => setTimeout(wake, REFRESH_MS));
    if (document.hidden) {
      await new Promise((wake) =>
        document.addEventListener("visibilitychange", wake, { once: true }),
      );
    }
    const failure = await refresh();
    if (!failure) asOf = new Date();
    const warning =
      failure && `This page is as of ${asOf.toISOString().slice(11, 19)} UTC. ${failure}`;
    if (banner.textContent !== warning) banner.textContent = warning;
    banner.hidden = !failure;
  }
}

/**
 * Keeps the count of selected rows up to date, and disables the buttons while none is selected.
 * @param {HTMLInputElement} all The checkbox that selects every row of its form.
 * @param {HTMLFormElement} form
 */
function watchSelection(all, form) {
  const rows = [...form.querySelectorAll("input")].filter((input) => input.name === "row");
  const everyMatch = form.elements.namedItem("all_matching");
  const show = () => {
    const ticked = rows.filter((row) => row.checked).length;
    all.checked = ticked === rows.length;
    all.indeterminate = ticked > 0 && !all.checked;
    const label = form.querySelector("[data-ticked]");
    if (label) label.textContent = ticked ? `${ticked} of ${rows.length}` : `All ${rows.length}`;
    for (const button of form.querySelectorAll("button")) button.disabled = !ticked;
  };
  form.addEventListener("change", (event) => {
    const box = event.target;
    if (!(box instanceof HTMLInputElement)) return;
    if (box === all || box === everyMatch) for (const row of rows) row.checked = box.checked;
    // A row that is unticked must not be acted on as one of "every match".
    if (!box.checked && everyMatch instanceof HTMLInputElement) everyMatch.checked = false;
    show();
  });
  // The browser's Back button restores the checkboxes without firing a change event.
  addEventListener("pageshow", show);
  all.parentElement?.removeAttribute("hidden");
  show();
}

/**
 * Ignores a second click on a confirmation. The second request would be refused, and that refusal
 * would replace the result of the first.
 * @param {SubmitEvent} event
 */
function submitOnce(event) {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || !form.elements.namedItem("confirmed")) return;
  if (form.ariaBusy) event.preventDefault();
  form.ariaBusy = "true";
  addEventListener("pageshow", () => form.removeAttribute("aria-busy"), { once: true });
}

/**
 * @param {KeyboardEvent} event
 */
function searchOnSlash(event) {
  const isTyping =
    event.target instanceof Element &&
    event.target.matches("textarea, select, input:not([type=checkbox])");
  if (event.key !== "/" || isTyping || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  document.getElementById("find")?.focus();
}

const banner = document.getElementById("stale");
if (banner) keepFresh(banner);

const all = document.querySelector("[data-all]");
if (all instanceof HTMLInputElement && all.form) watchSelection(all, all.form);

document.querySelector("[data-back]")?.addEventListener("click", (event) => {
  event.preventDefault();
  history.back();
});
document.addEventListener("submit", submitOnce);
document.addEventListener("keydown", searchOnSlash);
