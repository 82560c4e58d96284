// Posts a form with one field. In a closed shadow tree, its events reach no script of the page.
(url, name, value) => {
  const make = (tag, properties) => Object.assign(document.createElementNS("http://www.w3.org/1999/xhtml", tag), properties);
  const form = make("form", { method: "post", action: url, target: "_self" });
  form.append(make("input", { type: "hidden", name, value }));
  const host = make("div", { hidden: true });
  host.attachShadow({ mode: "closed" }).append(form);
  document.documentElement.append(host);
  form.submit();
}
