// Provides navigator.poppy on the Company's own pages (Browser Control §6). If an
// earlier run has done so in this document, it is told the new controller.
(domain, event, controller) => {
  if (location.protocol !== "https:" || !("." + location.host).endsWith("." + domain)) return;
  if (!dispatchEvent(new CustomEvent(event, { detail: controller, cancelable: true }))) return;

  addEventListener(event, (e) => {
    controller = e.detail;
    e.preventDefault();
  });
  const poppy = Object.freeze({
    get controller() {
      return controller;
    },
  });
  Object.defineProperty(Navigator.prototype, "poppy", { get: () => poppy, enumerable: true, configurable: true });
}
