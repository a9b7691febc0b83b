// The server renders and escapes everything; this only swaps the new state in.
let shown;
async function refresh() {
  if (!document.hidden) {
    const response = await fetch("/now").catch(() => null);
    const now = response?.ok ? await response.text().catch(() => null) : null;
    document.getElementById("gone").hidden = now !== null;
    if (now !== null && now !== shown) {
      // Part by part, so that a running clock does not take a link from under the pointer.
      for (const part of new DOMParser().parseFromString(now, "text/html").querySelectorAll("section")) {
        const old = document.getElementById(part.id);
        if (!old.isEqualNode(part)) old.replaceWith(part);
      }
      shown = now;
    }
  }
  setTimeout(refresh, 1000);
}
setTimeout(refresh, 1000);
