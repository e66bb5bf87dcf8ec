// Fetches the page again and changes only what differs, so focus and a click under way survive.
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  const sameShape =
    old.cloneNode().isEqualNode(fresh.cloneNode()) &&
    old.childNodes.length === fresh.childNodes.length;
  if (!sameShape) return old.replaceWith(fresh);
  const children = [...fresh.childNodes];
  [...old.childNodes].forEach((child, index) => patch(child, children[index]));
}

async function refresh() {
  const live = document.querySelector("#live[data-refresh]");
  if (!live) return;
  if (!document.hidden) {
    const response = await fetch(location.href).catch(() => null);
    if (response?.status === 401) return location.reload();
    const html = response?.ok ? await response.text().catch(() => "") : "";
    const fresh = new DOMParser().parseFromString(html, "text/html").getElementById("live");
    document.getElementById("offline").hidden = Boolean(fresh);
    if (fresh) patch(live, fresh);
  }
  setTimeout(refresh, 1000);
}

setTimeout(refresh, 1000);
