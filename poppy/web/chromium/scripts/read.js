// Returns the page as it is now, as HTML: with the values in its controls, with
// what styles hide, strike out, raise or lower marked so, and without scripts.
(maxLength) => {
  const page = {
    url: location.href,
    type: document.contentType,
    charset: document.characterSet,
    status: performance.getEntriesByType("navigation")[0]?.responseStatus ?? 0,
    body: "",
  };
  const root = document.documentElement;
  if (!root) return page;
  if (!page.type.includes("html")) {
    // Chromium wraps plain text and JSON in a page of its own.
    page.body = (document.querySelector("pre") ?? root).textContent;
  } else {
    // Nothing loads or runs in a document without a window.
    const copy = document.implementation.createHTMLDocument("").importNode(root, true);
    const copies = copy.querySelectorAll("*");
    root.querySelectorAll("*").forEach((element, i) => {
      // A form's properties can be shadowed by the names of its controls.
      const set = (name, on) => Element.prototype.toggleAttribute.call(copies[i], name, on);
      const style = getComputedStyle(element);
      if (style.display === "none") set("hidden", true);
      const invisible = style.visibility === "hidden" && !Element.prototype.querySelector.call(element, "*");
      const looks = [
        invisible && "visibility:hidden",
        style.textDecorationLine.includes("line-through") && "text-decoration:line-through",
        ["super", "sub"].includes(style.verticalAlign) && "vertical-align:" + style.verticalAlign,
      ].filter(Boolean);
      if (looks.length > 0) Element.prototype.setAttribute.call(copies[i], "style", looks.join(";"));
      if (element instanceof HTMLInputElement) {
        set("checked", element.checked);
        copies[i].setAttribute("value", element.type === "password" || element.type === "file" ? "" : element.value);
      } else if (element instanceof HTMLTextAreaElement) {
        copies[i].textContent = "\n" + element.value;
      } else if (element instanceof HTMLOptionElement) {
        set("selected", element.selected);
      }
    });
    for (const element of copy.querySelectorAll("script, style, noscript, template, svg")) element.remove();
    page.body = "<!doctype html>" + copy.outerHTML;
  }
  return page.body.length > maxLength ? { tooLarge: true } : page;
}
