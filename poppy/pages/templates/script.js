"use strict";
// The pages work without this. It puts times in the reader's zone, shows that a form is on its way,
// and keeps an approval and the list of what waits up to date.
(() => {
  const language = document.documentElement.lang;
  const locale = navigator.languages.find((tag) => tag.startsWith(language)) || language || undefined;
  const local = new Intl.DateTimeFormat(locale, { dateStyle: "medium", timeStyle: "short" });
  const relative = new Intl.RelativeTimeFormat(locale);
  let countdowns = [];

  const localise = (part) => {
    for (const time of part.querySelectorAll("time[datetime]")) {
      const moment = new Date(time.dateTime);
      if (isNaN(moment)) continue;
      // A time in the terms may be that of another place, so it also stays as it was written.
      if (time.dataset.also) time.append(` (${local.format(moment)} ${time.dataset.also})`);
      else time.textContent = local.format(moment);
    }
    countdowns = [...part.querySelectorAll("[data-seconds]")].map((deadline) => {
      // The server counts the seconds, since the device's clock may be wrong.
      const end = Date.now() + deadline.dataset.seconds * 1000;
      const left = document.createElement("span");
      left.className = "whole";
      deadline.append(" ", left);
      return () => {
        const minutes = Math.trunc((end - Date.now()) / 60000);
        left.textContent = Math.abs(minutes) < 120 ? `(${relative.format(minutes, "minute")})` : "";
      };
    });
    countdowns.forEach((update) => update());
  };
  localise(document);
  setInterval(() => countdowns.forEach((update) => update()), 15000);

  let sending = false;
  addEventListener("submit", (event) => {
    sending = true;
    const busy = event.target.querySelector(".busy");
    if (busy) busy.textContent = busy.dataset.text;
  });
  addEventListener("pageshow", (event) => {
    if (event.persisted) location.reload();
  });

  const main = document.querySelector("main[data-events]");
  if (!main) return;
  const controls = () => [...main.querySelectorAll("a, button, summary")];
  const identity = (control) => [control.tagName, control.name, control.value, control.href, control.textContent].join();

  // The page is fetched from its own address, so its buttons go on answering the same terms.
  const refresh = async () => {
    const response = await fetch(location.href, { headers: { "Poppy-Refresh": "1" } });
    if (response.redirected && document.getElementById("code")) return location.replace(response.url); // The sign-in has ended.
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    const next = fresh.querySelector("main[data-events]");
    if (!response.ok || sending || !next || next.dataset.state === main.dataset.state) return;
    const focused = main.contains(document.activeElement) && identity(document.activeElement);
    const unfolded = [...main.querySelectorAll("details[open] > summary")].map(identity);
    next.querySelectorAll("[autofocus]").forEach((note) => note.removeAttribute("autofocus"));
    main.replaceChildren(...next.childNodes);
    main.dataset.state = next.dataset.state;
    document.title = fresh.title;
    localise(main);
    for (const control of controls()) {
      if (unfolded.includes(identity(control))) control.parentElement.open = true;
      if (identity(control) === focused) control.focus({ preventScroll: true });
    }
    const updated = document.getElementById("updated");
    updated?.replaceChildren(updated.dataset.text);
  };

  let stream, timer, refreshed = Promise.resolve();
  const changed = () => {
    clearTimeout(timer);
    timer = setTimeout(() => (refreshed = refreshed.then(refresh).catch(() => {})), 200);
  };
  // A browser has few connections to one host, so a hidden tab gives up its own.
  const listen = () => {
    stream?.close();
    if (document.hidden) return;
    stream = new EventSource(main.dataset.events);
    for (const name of ["message", "ready", "reset"]) stream.addEventListener(name, changed);
  };
  document.addEventListener("visibilitychange", listen);
  listen();
})();
