// A figure that does not fit would leave the rest of its page blank. So before printing we lay the
// pages out as columns, and move each such figure to a nearby break between paragraphs, on
// the page of the text that cites it if we can.

const main = document.querySelector("main");
const blocksOf = (article) => [
  ...article.querySelectorAll(":scope > :not(.tex2jax_process), :scope > .tex2jax_process > *"),
];
const pageOf = (box) => Math.floor((box.left + 1 - main.getBoundingClientRect().left) / main.clientWidth);

/** The blank height at the foot of these pages, but for what `later` figures will mend. */
function blank(pages, later) {
  const { top, bottom } = main.getBoundingClientRect();
  const pieces = [...main.querySelectorAll("header, .summary, p, li, pre, .table, table, figure")].flatMap(
    (block) => [...block.getClientRects()].map((box) => ({ block, box, page: pageOf(box) })),
  );
  return pages.reduce((total, page) => {
    const next = pieces.find((piece) => piece.page > page);
    if (page < 0 || !next || later.includes(next.block)) return total;
    const ends = pieces.filter((piece) => piece.page === page).map(({ box }) => box.bottom);
    return total + Math.max(0, bottom - Math.max(top, ...ends) - 40); // Two lines go unnoticed.
  }, 0);
}

/** Whether a figure may stand between these blocks: before a heading, a paragraph or the end. */
const isBreak = (before, block) =>
  block.matches("h2, h3, p, .last") &&
  !(before?.querySelector(".MathJax_Display") && /^[a-z]/.test(block.textContent)) &&
  !block.querySelector(".MathJax_Display") &&
  before?.matches(":not(h1, h2, h3)") &&
  !/:\s*$/.test(before.textContent);

const OVERLEAF = 130; // A figure on another page than its text is as bad as this much blank height.

/** The paragraph that first cites a figure, if any does. */
function textOf(figure, blocks) {
  const cites = (block) => block.querySelector(`.reference a[href="#${figure.id}"]`);
  return blocks.find((block) => block.matches("p, ul, ol") && cites(block));
}

function pagesApart(figure, text) {
  if (!text) return 0;
  const page = pageOf(figure.getBoundingClientRect());
  return Math.min(...[...text.getClientRects()].map((box) => Math.abs(pageOf(box) - page)));
}

function settleFigure(figure, later) {
  const blocks = blocksOf(figure.closest("article"));
  const [here, page] = [blocks.indexOf(figure), pageOf(figure.getBoundingClientRect())];
  const text = textOf(figure, blocks);
  const cost = () => blank([page - 1, page], later) + OVERLEAF * pagesApart(figure, text);
  let best = { cost: cost(), move() {} };
  for (const step of [1, -1]) {
    const moving = [figure]; // Figures keep their order, so one that goes on takes the next along.
    let sections = 0; // that the figure has left behind
    for (let n = here + step; blocks[n]; n += step) {
      const block = blocks[n];
      // A figure is best after the text that brings it in, and never before its section.
      if (step > 0 && blocks[n - 1].matches("h1, h2")) sections += 1;
      const distance = Math.abs(n - here) * (step > 0 ? 8 : 25) + 2 * OVERLEAF * sections;
      if (distance >= best.cost || (step < 0 && block.matches("figure, h1, h2, h3"))) break;
      if (block.matches("figure")) moving.push(block);
      if (!isBreak(blocks[n - 1], block)) continue;
      const move = block.before.bind(block, ...moving);
      const homes = moving.map((each) => each.parentNode.insertBefore(new Comment(), each));
      move();
      const total = cost() + distance;
      if (total < best.cost) best = { cost: total, move };
      homes.forEach((home, k) => home.replaceWith(moving[k]));
    }
  }
  best.move();
}

addEventListener("beforeprint", () => {
  main.classList.add("rehearsal");
  const ends = [...main.querySelectorAll("article")].map((article) =>
    article.appendChild(html("div", { class: "last" })),
  );
  const figures = [...main.querySelectorAll("article figure")];
  figures.forEach((figure, n) => settleFigure(figure, figures.slice(n + 1)));
  for (const end of ends) end.remove();
  main.classList.remove("rehearsal");
});

// Paper has no link to another document, so a figure or table that is elsewhere says where.
const HOMES = { "report.html": " of the paper", "supplement.html": " of the supplement" };
for (const link of main.querySelectorAll(".reference a:not([href^='#'])")) {
  const more = link.nextElementSibling?.pathname === link.pathname;
  const home = HOMES[link.pathname.split("/").at(-1)] ?? " on the site";
  if (!more && !link.parentNode.textContent.startsWith("Appendi")) link.after(home);
}

// A link to another page of the site would be printed as a path on the author's disk.
for (const link of main.querySelectorAll("a[href]:not([href^='http:'], [href^='https:'], [href^='#'])")) {
  const address = link.getAttribute("href");
  addEventListener("beforeprint", () => link.removeAttribute("href"));
  addEventListener("afterprint", () => link.setAttribute("href", address));
}
