// Fetches the page again and changes only what differs, so focus and a click under way survive.
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.dataset?.keep !== undefined && old.id === fresh.id) return;
  const sameShape =
    old.cloneNode().isEqualNode(fresh.cloneNode()) &&
    old.childNodes.length === fresh.childNodes.length;
  if (!sameShape) return old.replaceWith(fresh);
  const children = [...fresh.childNodes];
  [...old.childNodes].forEach((child, index) => patch(child, children[index]));
}

// The fields that were typed into, by id. One may leave the page for a while, and come back.
const typed = new Map();
document.addEventListener("input", ({ target }) => {
  typed.set(target.id, target);
  // The service could only refuse a larger file, and would then have read none of the form.
  const limit = Number(target.dataset.limit);
  if (!limit) return;
  const problem = `This file is larger than the ${limit.toLocaleString("en")} bytes that this service takes.`;
  target.setCustomValidity(target.files[0]?.size > limit ? problem : "");
});

function update(live, fresh) {
  const focused = document.activeElement;
  patch(live, fresh);
  for (const [id, field] of typed) {
    if (field.isConnected) continue;
    document.getElementById(id)?.replaceWith(field);
    for (let fold = field; (fold = fold.parentElement?.closest("details")); ) fold.open = true;
  }
  if (focused.id) document.getElementById(focused.id)?.focus({ preventScroll: true });
}

async function refresh() {
  const live = document.querySelector("#live[data-refresh]");
  if (!live) return;
  if (!document.hidden) {
    const url = live.dataset.url ?? location.href;
    const response = await fetch(url).catch(() => null);
    // Sending the form will ask for the token, and will keep what was typed.
    if (response?.status === 401) return typed.size || location.assign(url);
    const html = response?.ok ? await response.text().catch(() => "") : "";
    const fresh = new DOMParser().parseFromString(html, "text/html").getElementById("live");
    document.getElementById("offline").hidden = Boolean(fresh);
    if (fresh) update(live, fresh);
  }
  setTimeout(refresh, 1000);
}

setTimeout(refresh, 1000);
