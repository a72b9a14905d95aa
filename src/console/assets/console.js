// Every page works without this. It keeps some of them up to date, and saves some keystrokes.

const REFRESH_MS = 3000;
const PATIENCE_MS = 10000;

/**
 * Replaces each part of the page that has changed, unless text in it is selected.
 * @param {Document} fresh
 * @returns {boolean} Whether all of it is now up to date.
 */
function update(fresh) {
  let isWhole = true;
  for (const part of document.querySelectorAll("[data-live], [data-follows]")) {
    const next = fresh.getElementById(part.id);
    if (!next || next.isEqualNode(part)) continue;
    const selection = getSelection();
    if (selection?.type === "Range" && selection.containsNode(part, true)) {
      isWhole = false;
      continue;
    }
    const controls = "a, button";
    const place = [...part.querySelectorAll(controls)].findIndex((it) => it.matches(":focus"));
    part.replaceWith(next);
    const focused = next.querySelectorAll(controls)[place];
    if (focused instanceof HTMLElement) focused.focus({ preventScroll: true });
  }
  return isWhole;
}

/**
 * @returns {Promise<string>} Why the page could not be updated, or nothing.
 */
async function refresh() {
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
    if (response.redirected) return "Your session has ended. Load the page again to sign in.";
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    const trouble = fresh.getElementById("trouble")?.textContent;
    if (!response.ok) return trouble ?? `The answer was HTTP ${response.status}.`;
    return update(fresh) ? "" : "It waits while text is selected.";
  } catch {
    return "The gateway does not answer.";
  }
}

/**
 * Old figures must never pass for new ones, so a failure is shown until it ends.
 * @param {HTMLElement} banner
 */
async function keepFresh(banner) {
  let asOf = new Date();
  for (;;) {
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
 * @param {HTMLInputElement} all The box that ticks every row of its form.
 * @param {HTMLFormElement} form
 */
function watchTicks(all, form) {
  const rows = [...form.querySelectorAll("input")].filter((it) => it.name === "row");
  const show = () => {
    const ticked = rows.filter((it) => it.checked).length;
    all.checked = ticked === rows.length;
    all.indeterminate = ticked > 0 && !all.checked;
    const label = form.querySelector("[data-ticked]");
    if (label) label.textContent = ticked ? `${ticked} of ${rows.length}` : `All ${rows.length}`;
    for (const button of form.querySelectorAll("button")) button.disabled = !ticked;
  };
  form.addEventListener("change", (event) => {
    if (event.target === all) for (const row of rows) row.checked = all.checked;
    show();
  });
  // Going back restores the ticks, and fires no change.
  addEventListener("pageshow", show);
  all.parentElement?.removeAttribute("hidden");
  show();
}

/**
 * A second click would replace the answer to the first with a refusal.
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
if (banner && document.querySelector("[data-live]")) keepFresh(banner);

const all = document.querySelector("[data-all]");
if (all instanceof HTMLInputElement && all.form) watchTicks(all, all.form);

document.querySelector("[data-back]")?.addEventListener("click", (event) => {
  event.preventDefault();
  history.back();
});
document.addEventListener("submit", submitOnce);
document.addEventListener("keydown", searchOnSlash);
