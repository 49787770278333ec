// What the interactive figures are built from. Strings become text nodes, never markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function button(text, onclick) {
  return Object.assign(html("button", { type: "button" }, text), { onclick });
}

/** A labelled range input. `say` words its value, for the eye and for screen readers. */
function slider(name, range) {
  const input = html("input", { type: "range", "aria-label": name, ...range });
  const shown = html("span");
  return {
    input,
    row: html("label", { class: "slider" }, html("span", {}, name), input, shown),
    say(text) {
      shown.textContent = text;
      input.setAttribute("aria-valuetext", text);
    },
  };
}

/** Each entry is the class of a swatch and its meaning. */
function legend(...entries) {
  const item = ([look, text]) => html("span", {}, html("i", { class: look }), text);
  return html("p", { class: "legend" }, ...entries.map(item));
}

/** Put `parts` in the place of a figure's still. `update` draws what the controls now say. */
function mount(source, parts, update) {
  const figure = source.parentElement;
  const still = button("Still picture", () => {
    still.ariaPressed = figure.classList.toggle("with-still");
  });
  still.ariaPressed = false;
  const reset = html("button", { type: "reset" }, "Reset");
  const form = html("form", { class: "widget", autocomplete: "off" }, ...parts);
  form.append(html("p", { class: "buttons" }, reset, still));
  form.oninput = update;
  form.onreset = () => setTimeout(update); // The event comes before the controls change.
  form.onsubmit = (event) => event.preventDefault();
  figure.prepend(form);
  update();
  figure.classList.add("live");
}
