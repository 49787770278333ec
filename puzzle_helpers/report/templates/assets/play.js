// The explorables. Each draws numbers that its notebook computed; none holds a model.

const signed = (value, digits = 1) => `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(digits)}`;
const percent = (share) => `${Math.round(100 * share)}%`;
const sum = (values) => values.reduce((total, value) => total + value, 0);
const columns = (...sides) =>
  html("div", { class: "columns" }, ...sides.map((side) => html("div", {}, ...side)));
const chart = (width, height, name, ...marks) =>
  svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": name }, ...marks);
const label = (x, y, text, anchor = "middle") => svg("text", { x, y, "text-anchor": anchor }, text);
const rule = (d) => svg("path", { class: "rule", d });
const classes = (feature) => [
  ["dot yes", `with ${feature}`],
  ["wedge no", `without ${feature}`],
];

const SIDE = 320;

/** A square from −reach to reach. `place` puts a mark at a point of it. */
function square(reach, axes, ...marks) {
  const pixel = (value) => (SIDE / 2) * (1 + value / reach);
  const ticks = [-1, 1].map((sign) => sign * Math.max(1, Math.floor(0.75 * reach)));
  const picture = chart(
    SIDE,
    SIDE,
    `Sentences in the plane of ${axes.join(" and ")}`,
    ...marks,
    rule(`M0 ${SIDE / 2}H${SIDE}M${SIDE / 2} 0V${SIDE}`),
    ...ticks.map((tick) => label(pixel(tick), SIDE - 4, signed(tick, 0))),
    ...ticks.map((tick) => label(3, pixel(-tick) + 4, signed(tick, 0), "start")),
  );
  const board = html("div", { class: "board" }, picture);
  const [across, up] = [html("div", {}, `${axes[0]} →`), html("div", {}, `↑ ${axes[1]}`)];
  const place = (mark, [x, y]) =>
    (mark.style.transform = `translate(${pixel(x)}px, ${pixel(-y)}px)`);
  return { frame: html("div", { class: "square" }, up, board, across), board, pixel, place };
}

const dot = (has) =>
  has ? svg("circle", { class: "yes", r: 2 }) : svg("path", { class: "no", d: "M0-3 3 2H-3Z" });

/** A grid's value between its nodes. `across` and `up` run from 0 to 1. */
function bilinear(grid, across, up) {
  const last = grid.length - 1;
  const [column, row] = [across, up].map((share) => Math.min(Math.floor(share * last), last - 1));
  const mix = (from, to, share) => from + share * (to - from);
  const along = (line) => mix(line[column], line[column + 1], across * last - column);
  return mix(along(grid[row]), along(grid[row + 1]), up * last - row);
}

/** Where a grid of logits is positive, as a stack of thin strips. */
function region(grid, count = 2 * SIDE) {
  const size = SIDE / count;
  let d = "";
  for (let row = 0; row < count; row++) {
    for (let column = 0, start = 0; column <= count; column++) {
      if (column < count && bilinear(grid, (column + 0.5) / count, 1 - (row + 0.5) / count) > 0)
        continue;
      if (column > start)
        d += `M${start * size} ${row * size}H${column * size}v${size}H${start * size}Z`;
      start = column + 1;
    }
  }
  return svg("path", { class: "region", d });
}

/** A row with a name, a bar and a value. */
function gauge(name) {
  const [bar, value] = [html("i"), html("b")];
  const row = html("div", { class: "gauge" }, html("span", {}, name), html("span", {}, bar), value);
  function show(share, text, look) {
    bar.style.width = `${100 * share}%`;
    bar.className = look;
    value.textContent = text;
  }
  return { row, show };
}

function verdict(node, feature, logit, reason) {
  const answer = html(
    "b",
    { class: logit > 0 ? "yes" : "no" },
    `${feature}: ${logit > 0 ? "yes" : "no"}`,
  );
  node.replaceChildren(answer, ` ${reason}`);
}

function plane(source, { feature, axes, reach, features, logits, hinges, points }) {
  const own = features.indexOf(feature);
  const dots = points.map(([, , has]) => dot(has));
  const folds = hinges.map(() => svg("path", { class: "hinge" }));
  const { frame, board, pixel, place } = square(
    reach,
    axes,
    region(logits[own]),
    ...folds,
    ...dots,
  );
  dots.forEach((mark, n) => place(mark, points[n]));
  hinges.forEach(([a, b, offset], n) => {
    // A box that reaches far past the picture: one edge is the hinge, and its inside is "on".
    const length = Math.hypot(a, b) || 1e-9;
    const edge = Math.max(-2 * reach, Math.min(2 * reach, -offset / length));
    const corner = (out, along) =>
      `${pixel((a * out - b * along) / length)} ${pixel(-(b * out + a * along) / length)}`;
    const far = 3 * reach;
    const corners = [corner(edge, -far), corner(edge, far), corner(far, far), corner(far, -far)];
    folds[n].setAttribute("d", `M${corners.join("L")}Z`);
  });

  const limit = Math.floor(20 * reach) / 20;
  const range = (share) => ({ min: -limit, max: limit, step: 0.05, value: share * reach });
  const sliders = [slider(axes[0], range(0.14)), slider(axes[1], range(0.21))];
  const point = () => sliders.map(({ input }) => Number(input.value));
  const handle = html("div", { class: "handle" });
  board.append(handle);
  const answers = features.map(gauge);
  features.forEach((name, n) =>
    answers[n].row.classList.toggle("main", [feature, ...axes].includes(name)),
  );
  const result = html("p", { class: "verdict", role: "status" });

  function update() {
    const [x, y] = point();
    Object.assign(handle.style, {
      left: `${50 + (50 * x) / reach}%`,
      top: `${50 - (50 * y) / reach}%`,
    });
    [x, y].forEach((value, n) => sliders[n].say(signed(value, 2)));
    const inputs = hinges.map(([a, b, offset]) => a * x + b * y + offset);
    inputs.forEach((input, n) => folds[n].classList.toggle("on", input > 0));
    const votes = sum(inputs.map((input, n) => Math.max(input, 0) * hinges[n][3]));
    const scores = logits.map((grid) => bilinear(grid, (1 + x / reach) / 2, (1 + y / reach) / 2));
    scores.forEach((logit, n) => {
      const [chance, word] = [1 / (1 + Math.exp(-logit)), logit > 0 ? "yes" : "no"];
      answers[n].show(chance, `${percent(chance)} ${word}`, word);
    });
    const lit = inputs.filter((input) => input > 0).length;
    verdict(
      result,
      feature,
      scores[own],
      `Hinges on: ${lit} of ${hinges.length}, voting ${signed(votes)}. The bias and all other ` +
        `units give ${signed(scores[own] - votes)}. That makes a logit of ${signed(scores[own])}.`,
    );
  }
  function move(to) {
    to.forEach((value, n) => (sliders[n].input.value = value));
    update();
  }
  function follow({ clientX, clientY }) {
    const { left, top, width, height } = board.getBoundingClientRect();
    move(
      [(clientX - left) / width - 0.5, 0.5 - (clientY - top) / height].map((v) => 2 * reach * v),
    );
  }
  // A finger drags only the handle, so that a swipe anywhere else scrolls the page.
  board.onpointerdown = (event) => {
    if (event.pointerType === "touch" && event.target !== handle) return;
    board.setPointerCapture(event.pointerId);
    follow(event);
  };
  board.onpointermove = (event) => board.hasPointerCapture(event.pointerId) && follow(event);
  board.onclick = follow;
  const scale = (gain) => () => {
    const most = Math.min(gain, limit / Math.max(...point().map(Math.abs)));
    move(point().map((value) => most * value));
  };

  const hosts = axes.every((name) => features.includes(name));
  const sides = hosts ? `Its side of each axis answers ${axes.join(" and ")}. ` : "";
  mount(
    source,
    [
      html(
        "p",
        {},
        `Drag the ring: it is a sentence inside the model. ${sides}` +
          `Each line is a hinge, a unit of the next layer. Cross one and it lights up, ` +
          `and votes on ${feature}, harder the further you go. ` +
          `Move outwards in any direction, and watch ${feature}.`,
      ),
      legend(
        ...classes(feature),
        ["patch", `the model says ${feature}`],
        ["line", "hinge, off"],
        ["line on", "hinge, on"],
      ),
      columns(
        [frame, result],
        [
          html("p", {}, "The model’s answers at this point"),
          ...answers.map(({ row }) => row),
          ...sliders.map(({ row }) => row),
          html(
            "p",
            { class: "buttons" },
            button("Twice as loud", scale(2)),
            button("Half as loud", scale(0.5)),
          ),
        ],
      ),
    ],
    update,
  );
}

function growth(source, { feature, axes, labels, frames }) {
  const dots = labels.map(dot);
  const { frame, place } = square(3.3, axes, svg("g", { class: "moving" }, ...dots));
  const last = frames.length - 1;
  const time = slider("training step", { max: last, value: 0 });
  const readers = { model: "the model", linear: "linear probe", quadratic: "quadratic probe" };
  const keys = Object.keys(readers);
  const floor = Math.min(0.45, ...frames.flatMap((each) => keys.map((key) => each[key])));
  const [x, y] = [
    (n) => 40 + (270 * n) / (last || 1),
    (share) => 10 + (140 * (1 - share)) / (1 - floor),
  ];
  const curve = (key) => frames.map((each, n) => `${x(n)},${y(each[key])}`).join(" ");
  const cursor = svg("path", { class: "cursor" });
  const curves = chart(
    SIDE,
    172,
    `Accuracy on ${feature} through training`,
    ...[0.5, 0.75, 1].flatMap((v) => [
      rule(`M40 ${y(v)}H310`),
      label(36, y(v) + 4, percent(v), "end"),
    ]),
    ...[
      [0, "start"],
      [last >> 1, "middle"],
      [last, "end"],
    ].map(([n, anchor]) => label(x(n), 168, `step ${frames[n].step}`, anchor)),
    ...keys.map((key) => svg("polyline", { class: `curve ${key}`, points: curve(key) })),
    cursor,
  );
  const scores = html("div", { class: "scores" });

  function update() {
    const now = frames[time.input.value];
    dots.forEach((mark, n) => place(mark, now.points[n]));
    time.say(String(now.step));
    cursor.setAttribute("d", `M${x(time.input.value)} 4V154`);
    scores.replaceChildren(
      legend(...keys.map((key) => [`line ${key}`, `${readers[key]} ${percent(now[key])}`])),
    );
  }
  let timer;
  function stop() {
    timer = clearInterval(timer);
    play.textContent = "Play";
  }
  const play = button("Play", () => {
    if (timer) return stop();
    if (Number(time.input.value) === last) time.input.value = 0;
    play.textContent = "Pause";
    update();
    timer = setInterval(() => {
      time.input.stepUp();
      update();
      if (Number(time.input.value) === last) stop();
    }, 450);
  });

  const form = mount(
    source,
    [
      html(
        "p",
        {},
        "Press Play, or move the slider, and follow the same sentences through training.",
      ),
      legend(...classes(feature)),
      columns(
        [frame],
        [
          time.row,
          html("p", { class: "buttons" }, play),
          html("p", {}, `Accuracy on ${feature}`),
          curves,
          scores,
        ],
      ),
    ],
    update,
  );
  for (const type of ["input", "reset"]) form.addEventListener(type, stop);
}

function shares(source, { feature, bits, logits }) {
  const boxes = bits.map((bit) => html("input", { type: "checkbox", ...(bit && { checked: "" }) }));
  const switches = boxes.map((box, n) => html("label", {}, box, `${n + 1}`));
  const [width, tallest] = [280 / logits.length, Math.max(...logits.map(Math.abs))];
  const bars = logits.map((logit, n) => {
    const height = (70 * Math.abs(logit)) / tallest;
    const box = { x: 34 + n * width, y: logit > 0 ? 80 - height : 80, width: 0.8 * width, height };
    return svg("rect", { class: logit > 0 ? "yes" : "no", ...box });
  });
  const stripes = chart(
    SIDE,
    190,
    "The model’s logit for each number of shares that are on",
    ...bars,
    rule("M32 80H316"),
    label(28, 45, "yes", "end"),
    label(28, 122, "no", "end"),
    ...logits.flatMap((_, n) => (n % 5 ? [] : [label(34 + (n + 0.4) * width, 166, `${n}`)])),
    label(174, 185, "shares that are on"),
  );
  const result = html("p", { class: "verdict", role: "status" });

  mount(
    source,
    [
      html("p", {}, "Toggle any share, and watch the model’s answer. Then try another."),
      columns(
        [
          html("div", { class: "shares", role: "group", "aria-label": "Shares" }, ...switches),
          result,
        ],
        [html("p", {}, `The model’s logit for ${feature}`), stripes],
      ),
    ],
    () => {
      const count = boxes.filter((box) => box.checked).length;
      bars.forEach((bar, n) => bar.classList.toggle("faint", n !== count));
      verdict(
        result,
        feature,
        logits[count],
        `Shares on: ${count} of ${bits.length}, an ${count % 2 ? "odd" : "even"} number. ` +
          `The logit is ${signed(logits[count])}.`,
      );
    },
  );
}

for (const source of document.querySelectorAll("script.play")) {
  const data = JSON.parse(source.textContent);
  ({ plane, growth, shares })[data.kind]?.(source, data);
}
