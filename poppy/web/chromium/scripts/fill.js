// Sets controls of a form as typing would, but none that is the User's.
(index, pairs) => {
  const form = document.querySelectorAll("form")[index];
  const values = new Map(pairs);
  for (const control of document.querySelectorAll("input, select, textarea")) {
    const left = values.get(control.name);
    if (!left || control.form !== form || control.matches(":disabled, [data-poppy-user-step]")) continue;
    if (["hidden", "password", "file", "submit", "image", "reset", "button"].includes(control.type)) continue;

    if (control.type === "checkbox" || control.type === "radio") {
      control.checked = left.includes(control.value);
    } else if (control.localName === "select") {
      for (const option of control.options) option.selected = left.includes(option.value);
    } else {
      control.value = left.shift() ?? "";
    }
    for (const type of ["input", "change"]) control.dispatchEvent(new Event(type, { bubbles: true }));
  }
}
