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

let hasTyped = false;
document.addEventListener("input", () => (hasTyped = true));

async function refresh() {
  const live = document.querySelector("#live[data-refresh]");
  if (!live) return;
  if (!document.hidden) {
    const url = live.dataset.url ?? location.href;
    const response = await fetch(url).catch(() => null);
    // Sending the form will ask for the token, and will keep what was typed.
    if (response?.status === 401) return hasTyped || location.assign(url);
    const html = response?.ok ? await response.text().catch(() => "") : "";
    const fresh = new DOMParser().parseFromString(html, "text/html").getElementById("live");
    document.getElementById("offline").hidden = Boolean(fresh);
    if (fresh) patch(live, fresh);
  }
  setTimeout(refresh, 1000);
}

setTimeout(refresh, 1000);
