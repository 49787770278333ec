// What every page does: maths, enlarging pictures, sideways scrolling, and remembering folds.

window.MathJax = {
  tex2jax: { inlineMath: [["$", "$"]], displayMath: [["$$", "$$"]], processEscapes: true },
  "HTML-CSS": {
    availableFonts: [],
    preferredFont: null,
    webFont: "STIX-Web",
    imageFont: null,
    linebreaks: { automatic: true },
    // MathJax's placeholder font points at about:blank, which browsers log as an error.
    styles: { "@font-face": { "font-family": "MathJax_Blank", src: "local('MathJax_Blank')" } },
  },
  "fast-preview": { disabled: true },
  menuSettings: { inTabOrder: false },
  showMathMenu: false,
  messageStyle: "none",
  AuthorInit: () => MathJax.Hub.Register.StartupHook("End", () => watch(".MathJax_Display")),
};

// An enlarged picture is a step in the history, so that Back closes it and nothing else.
const large = html("img");
const whole = html("label", {}, html("input", { type: "checkbox" }), " Fit to the screen");
const close = button("Close", () => viewer.close());
const bar = html("p", { class: "buttons" }, close, whole);
const viewer = html("dialog", { "aria-label": "Picture" }, bar, html("div", {}, large));
document.body.append(viewer);
viewer.onclose = () => history.state?.enlarged && history.back();
addEventListener("popstate", () => viewer.close());

for (const picture of document.querySelectorAll("main img")) {
  const frame = html("span", { class: "still" });
  picture.before(frame);
  const zoom = button(picture, () => {
    Object.assign(large, { src: picture.src, alt: picture.alt });
    history.pushState({ ...history.state, enlarged: true }, "");
    viewer.showModal();
  });
  frame.append(fill(zoom, { title: "Enlarge" }, []));
  const measure = () => frame.style.setProperty("--natural", `${picture.naturalWidth}px`);
  picture.onload = measure;
  measure();
}

// Whatever is too wide for the page says so, and the keyboard can scroll it.
const widths = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    const box = target.closest(".still") ?? target;
    const scrolls = box.scrollWidth > box.clientWidth + 1;
    requestAnimationFrame(() => box.classList.toggle("scrolls", scrolls));
    if (scrolls && box === target) box.tabIndex = 0;
    else box.removeAttribute("tabindex");
  }
});
function watch(selector) {
  for (const box of document.querySelectorAll(selector)) widths.observe(box);
}
watch("main table, main pre, main img");

// The history also keeps which folds are open, for a reader who leaves and comes back.
const folds = [...document.querySelectorAll("details")];
const code = folds.filter((fold) => fold.matches(".code"));
const allCode = document.querySelector("#all-code") ?? html("button");
const allOpen = () => code.every((fold) => fold.open);
function remember() {
  history.replaceState({ open: folds.map((fold) => fold.open) }, "");
  allCode.textContent = allOpen() ? "Fold set-up and drawing code" : "Show all code";
}
folds.forEach((fold, n) => {
  fold.open = Boolean(history.state?.open?.[n]);
  fold.ontoggle = remember;
});
remember();
addEventListener("hashchange", remember);
allCode.hidden = !code.length;
allCode.onclick = () => {
  const open = !allOpen();
  for (const fold of code) fold.open = open;
};
