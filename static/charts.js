// Draws each .chart from the JSON beside it, in the page's own colours.
function colour(name) {
  const probe = document.body.appendChild(document.createElement("i"));
  probe.style.color = `var(--${name})`;
  const resolved = getComputedStyle(probe).color;
  probe.remove();
  return resolved;
}

function drawCharts() {
  for (const element of document.querySelectorAll(".chart")) {
    const { data, layout } = JSON.parse(element.nextElementSibling.textContent);
    for (const trace of data) {
      const tone = colour(trace.tone ?? "accent");
      if (trace.type === "heatmap") trace.colorscale = [[0, colour("page")], [0.8, tone], [1, colour("warn")]];
      else Object.assign(trace, { marker: { color: tone, ...trace.marker }, line: { color: tone, ...trace.line } });
    }
    const axis = { gridcolor: colour("line"), zerolinecolor: colour("line"), automargin: true };
    element.style.height = `${layout.height ?? 300}px`; // Or it would collapse when the window is resized.
    Plotly.react(element, data, {
      paper_bgcolor: "transparent",
      plot_bgcolor: "transparent",
      font: { color: colour("muted"), family: getComputedStyle(document.body).fontFamily, size: 12 },
      hoverlabel: { bgcolor: colour("surface"), font: { color: colour("ink") } },
      legend: { orientation: "h", y: 1, yanchor: "bottom" },
      margin: { l: 8, r: 8, t: layout.showlegend ? 32 : 8, b: 8 },
      ...layout,
      height: undefined,
      xaxis: { ...axis, ...layout.xaxis },
      yaxis: { ...axis, ...layout.yaxis },
    }, { displayModeBar: false, responsive: true, showTips: false });
  }
}

drawCharts();
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawCharts);
