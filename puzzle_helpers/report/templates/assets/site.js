// Each still picture that has a plot behind it gives way to the plot, if the browser can draw it.
const hasWebGL = Boolean(document.createElement("canvas").getContext("webgl"));
for (const source of document.querySelectorAll("script.plot")) {
  const { data, layout } = JSON.parse(source.textContent);
  if (layout.scene && !hasWebGL) continue;
  const plot = document.createElement("div");
  source.before(plot);
  layout.height = Math.min(layout.height, plot.clientWidth + 150);
  if (layout.scene && plot.clientWidth < 600) layout.scene.camera.eye = { x: 2.8, y: 2.4, z: 2.2 };
  const config = { responsive: true, displayModeBar: false, typesetMath: false };
  Plotly.newPlot(plot, data, layout, config).then(() => {
    source.parentElement.querySelector(".still").hidden = true;
  });
}

document.querySelector("#all-code")?.addEventListener("click", ({ target }) => {
  const open = target.textContent.startsWith("Show");
  for (const cell of document.querySelectorAll("details.code")) cell.open = open;
  target.textContent = open ? "Hide all code" : "Show all code";
});
