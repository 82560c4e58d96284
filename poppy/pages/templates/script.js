"use strict";
// The pages work without this. It puts times in the reader's zone, and shows that a form is on its way.
(() => {
  const language = document.documentElement.lang;
  const locale = navigator.languages.find((tag) => tag.startsWith(language)) || language || undefined;
  const local = new Intl.DateTimeFormat(locale, { dateStyle: "medium", timeStyle: "short" });
  for (const time of document.querySelectorAll("time[datetime]")) {
    const moment = new Date(time.dateTime);
    if (isNaN(moment)) continue;
    // A time in the terms may be that of another place, so it also stays as it was written.
    if (time.dataset.also) time.append(` (${local.format(moment)} ${time.dataset.also})`);
    else time.textContent = local.format(moment);
  }

  const relative = new Intl.RelativeTimeFormat(locale);
  for (const deadline of document.querySelectorAll("[data-seconds]")) {
    // The server counts the seconds, since the device's clock may be wrong.
    const end = Date.now() + deadline.dataset.seconds * 1000;
    const left = deadline.appendChild(document.createElement("span"));
    left.className = "whole";
    deadline.insertBefore(new Text(" "), left);
    const update = () => {
      const minutes = Math.trunc((end - Date.now()) / 60000);
      left.textContent = Math.abs(minutes) < 120 ? `(${relative.format(minutes, "minute")})` : "";
    };
    update();
    setInterval(update, 15000);
  }

  addEventListener("submit", (event) => {
    const busy = event.target.querySelector(".busy");
    if (busy) busy.textContent = busy.dataset.text;
  });
  addEventListener("pageshow", (event) => {
    if (event.persisted) location.reload();
  });
})();
