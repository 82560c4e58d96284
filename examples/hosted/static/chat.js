async function fresh(id) {
  const response = await fetch(location.pathname);
  return new DOMParser().parseFromString(await response.text(), "text/html").getElementById(id);
}

// A thread only grows, so what the reader has unfolded stays.
setInterval(async () => {
  const latest = await fresh("messages"), shown = document.getElementById("messages");
  const added = [...latest?.children ?? []].slice(shown.children.length);
  shown.append(...added);
  if (added.length) document.getElementById("cards").scrollIntoView({block: "nearest"});
}, 1000);

// The pages push each of the User's events, from whichever instance.
let redrawn = Promise.resolve();
async function redrawCards() {
  const latest = await fresh("cards"), shown = document.getElementById("cards");
  if (latest && !latest.isEqualNode(shown)) shown.replaceChildren(...latest.childNodes);
}
const events = new EventSource("/poppy/events?new");
for (const kind of ["ready", "message"]) {
  events.addEventListener(kind, () => { redrawn = redrawn.then(redrawCards, redrawCards); });
}
