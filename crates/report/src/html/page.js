"use strict";

function filterLog(form) {
  const { text, run, action, count } = form.elements;
  const rows = Array.from(document.querySelectorAll("#log tbody tr"), (row) => {
    const cells = Array.from(row.cells, (cell) => cell.textContent);
    return { row, cells, all: cells.join(" ").toLowerCase() };
  });
  const update = () => {
    const words = text.value.toLowerCase().split(/\s+/);
    const chosen = (select, value) => select.value === "" || select.value === value;
    for (const { row, cells, all } of rows) {
      row.hidden = !(chosen(run, cells[1]) && chosen(action, cells[2]) && words.every((word) => all.includes(word)));
    }
    count.value = `${rows.filter(({ row }) => !row.hidden).length.toLocaleString("en")} shown`;
  };
  form.addEventListener("input", update);
  form.addEventListener("submit", (event) => event.preventDefault());
  form.hidden = false;
  update();
}

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function clock(seconds) {
  const days = Math.floor(seconds / 86400);
  return (days > 0 ? `${days}d ` : "") + new Date(seconds * 1000).toISOString().slice(11, 19);
}

// Shows each line's value at the time under the pointer.
function readOut(plot) {
  const { seconds, step, currency } = plot.dataset;
  const paths = Array.from(plot.querySelectorAll("path")).reverse();
  const cursor = element("div", "cursor");
  plot.addEventListener("pointerleave", () => cursor.remove());
  plot.addEventListener("pointermove", (event) => {
    const box = plot.getBoundingClientRect();
    const share = Math.min(Math.max((event.clientX - box.left) / box.width, 0), 0.9999);
    const index = Math.floor((share * seconds) / step);
    const lines = paths.map((path) => {
      const value = path.dataset.values.split(" ")[index] || "0";
      const name = element("span", `key ${path.getAttribute("class")}`, path.dataset.name);
      return element("p", "", name, element("b", "", currency + value));
    });
    cursor.replaceChildren(element("div", share > 0.5 ? "tip left" : "tip", element("time", "", clock(index * step)), ...lines));
    cursor.style.left = `${100 * share}%`;
    plot.append(cursor);
  });
}

filterLog(document.getElementById("filters"));
document.querySelectorAll(".plot").forEach(readOut);
