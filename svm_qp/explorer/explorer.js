// Draws scenes and edits the problem. All the mathematics happens in Python.

const WIDTH = 560, HEIGHT = 420, BARS = 70;
const FIGURES = { primal: "primal (upper bound)", dual: "dual (lower bound)", gap: "relative gap", margin: "margin", support: "support vectors" };
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const PAGE = `
  <div class="row">
    <label>kernel <select name="kernel"></select></label>
    <label><input name="hard" type="checkbox"> hard margin</label>
    <label>C <input name="C" type="range" min="-3" max="3" step="0.1"> <output></output></label>
    <label>γ <input name="gamma" type="range" step="0.1"> <output></output></label>
  </div>
  <div class="panels">
    <div class="pictures">
      <svg class="plane" viewBox="0 0 ${WIDTH} ${HEIGHT}" tabindex="0" role="application"
           aria-label="Points. N and P select, arrows move, R relabels, A adds, Delete deletes."><g></g></svg>
      <svg class="bars" viewBox="0 0 ${WIDTH} ${BARS}" role="img" aria-label="A bar for each point's multiplier"></svg>
    </div>
    <div class="side">
      <dl></dl>
      <p class="message" role="status"></p>
      <p class="selection" aria-live="polite"></p>
    </div>
  </div>
  <div class="row">
    <label>new points <select name="sign"></select></label>
    <button name="add">Add</button> <button name="relabel">Relabel</button> <button name="remove">Delete</button>
    <button name="clear">Clear</button> <button name="reset">Reset</button>
  </div>
  <p class="help">Click or tap to add a point, and drag to move it. Rings grow with α; dashed curves are the margins, and
    green lines the slacks. Keys: N and P select, arrows move, R relabels, A adds, Delete deletes.</p>`;

function shape(tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return element;
}

const short = (value, digits = 3) => String(Number(value.toPrecision(digits)));
const clamp = (value, most) => Math.min(Math.max(value, 0), most);

// One request is with Python at a time. Edits made meanwhile overwrite each other, and only the last is sent.
function requests(model) {
  const { inputs } = model.get("_setting");
  let waiting = {};
  const answered = () => JSON.stringify(inputs.map((name) => model.get(name))) === JSON.stringify(model.get("_scene").request);
  function send() {
    if (!answered() || !Object.keys(waiting).length) return;
    const edits = waiting;
    waiting = {};
    for (const [name, value] of Object.entries(edits)) model.set(name, value);
    model.save_changes();
  }
  return {
    get: (name) => waiting[name] ?? model.get(name),
    set(name, value) { waiting[name] = value; send(); },
    send,
    behind: () => !answered() || Object.keys(waiting).length > 0,
  };
}

function render({ model, el }) {
  const setting = model.get("_setting"), { low, high } = setting, problem = requests(model);
  const root = el.appendChild(document.createElement("div"));
  root.className = "svm-qp-explorer";
  root.dataset.lmSuppressShortcuts = "true"; // or JupyterLab takes A, R and the arrows for its own commands
  root.innerHTML = PAGE;
  const find = (selector) => root.querySelector(selector), control = (name) => find(`[name=${name}]`);
  const plane = find(".plane"), label = (sign) => setting.labels[+(sign > 0)], side = (sign) => (sign > 0 ? "plus" : "minus");
  let selected = -1, grip = null;

  const toPage = ([x, y]) => [((x - low[0]) / (high[0] - low[0])) * WIDTH, ((high[1] - y) / (high[1] - low[1])) * HEIGHT];
  const toData = ([u, v]) => [
    low[0] + (clamp(u, WIDTH) / WIDTH) * (high[0] - low[0]),
    high[1] - (clamp(v, HEIGHT) / HEIGHT) * (high[1] - low[1]),
  ];

  // Drawing

  function drawPlane(scene, points, weights) {
    const curves = (name, end = "") =>
      shape("path", { class: name, d: (scene[name] ?? []).map((piece) => `M${piece.map(toPage).join("L")}${end}`).join("") });
    const parts = [], largest = Math.max(...weights);
    if (scene.positive) {
      const positive = curves("positive", "Z");
      parts.push(shape("path", { class: "negative", d: `M0,0H${WIDTH}V${HEIGHT}H0Z${positive.getAttribute("d")}` }), positive);
    }
    for (const name of ["plus", "minus"]) parts.push(curves(name, "Z"));
    parts.push(curves("slacks"), curves("margins"), curves("boundary"));
    const range = (k) => `${setting.names[k]}: ${short(low[k], 4)} to ${short(high[k], 4)}`;
    parts.push(shape("text", { x: WIDTH - 6, y: HEIGHT - 6, "text-anchor": "end" }, `${range(0)} →`));
    parts.push(shape("text", { x: 6, y: 16 }, `↑ ${range(1)}`));
    points.forEach((point, i) => {
      const mark = shape("g", { class: `point ${side(point[2])}`, transform: `translate(${toPage(point)})`, "data-index": i });
      mark.append(point[2] > 0 ? shape("circle", { r: 5 }) : shape("rect", { x: -4.5, y: -4.5, width: 9, height: 9 }));
      if (weights[i] > 0) mark.append(shape("circle", { class: "ring", r: Math.sqrt(64 + (160 * weights[i]) / largest) }));
      if (i === selected) mark.append(shape("rect", { class: "chosen", x: -17, y: -17, width: 34, height: 34 }));
      parts.push(mark);
    });
    if (scene.common) {
      const d = "M0-11 3-4 10-3 5 2 6 9 0 5-6 9-5 2-10-3-3-4Z";
      parts.push(shape("path", { class: "common", d, transform: `translate(${toPage(scene.common)})` }));
    }
    plane.firstChild.replaceChildren(...parts);
  }

  function drawBars(points, weights, name) {
    const largest = Math.max(...weights), step = Math.min(WIDTH / points.length, 28);
    const bars = weights.map((weight, i) => {
      const height = 1 + (largest > 0 ? (Math.max(weight, 0) / largest) * (BARS - 22) : 0);
      const style = `${side(points[i][2])} ${i === selected ? "chosen-bar" : ""}`;
      return shape("rect", { class: style, x: i * step, y: BARS - height, width: 0.8 * step, height });
    });
    const title = weights.length ? `${name} of each point (largest ${short(largest, 4)})` : "";
    find(".bars").replaceChildren(shape("text", { x: 0, y: 14 }, title), ...bars);
  }

  function draw() {
    const scene = model.get("_scene"), points = problem.get("points"), point = points[selected];
    const weights = scene.weights?.length === points.length ? scene.weights : [];
    const name = scene.status === "not separable" ? "witness weight" : "α";
    drawPlane(scene, points, weights);
    drawBars(points, weights, name);
    root.dataset.status = scene.status;
    root.dataset.behind = problem.behind();
    for (const key in FIGURES) find(`dd.${key}`).textContent = scene.figures?.[key] ?? "–";
    if (find(".message").textContent !== scene.message) find(".message").textContent = scene.message;
    const facts = point ? [`Point ${selected}: class ${label(point[2])} at (${short(point[0], 4)}, ${short(point[1], 4)})`] : [];
    if (point && weights.length) facts.push(`${name} = ${short(weights[selected], 4)}`);
    if (point && weights.length && scene.roles) facts.push(`role: ${scene.roles[selected]}`);
    if (points.length >= setting.limit) facts.push(`${setting.limit} points is the limit`);
    find(".selection").textContent = facts.join("; ");

    control("kernel").value = problem.get("kernel");
    control("hard").checked = control("C").disabled = problem.get("hard");
    control("gamma").disabled = problem.get("kernel") === "linear";
    control("relabel").disabled = control("remove").disabled = !point;
    for (const key of ["C", "gamma"]) {
      const text = key === "C" && problem.get("hard") ? "∞" : short(problem.get(key));
      control(key).value = Math.log10(problem.get(key));
      control(key).setAttribute("aria-valuetext", text);
      control(key).nextElementSibling.textContent = text;
    }
  }

  // Editing

  function edit(name, value) {
    problem.set(name, value);
    draw();
  }

  function changeSelected(change) {
    edit("points", problem.get("points").flatMap((point, i) => (i === selected ? change(point) : [point])));
  }

  const moveTo = (place) => changeSelected((point) => [[...toData(place), point[2], point[3]]]);
  const actions = {
    add(place = [WIDTH / 2, HEIGHT / 2]) {
      const points = problem.get("points");
      selected = points.length < setting.limit ? points.length : -1;
      edit("points", selected < 0 ? points : [...points, [...toData(place), Number(control("sign").value), 1]]);
    },
    relabel: () => changeSelected(([x, y, sign, weight]) => [[x, y, -sign, weight]]),
    remove() {
      const rest = problem.get("points").filter((_, i) => i !== selected);
      selected = -1;
      edit("points", rest);
    },
    clear() { selected = -1; edit("points", []); },
    reset() { selected = -1; edit("points", setting.start); },
  };

  function pointer(event) {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(plane.getScreenCTM().inverse());
    return [x, y];
  }

  plane.addEventListener("pointerdown", (event) => {
    if (event.button !== 0 || !event.isPrimary) return;
    const [u, v] = pointer(event), reach = (event.pointerType === "touch" ? 24 : 13) / plane.getScreenCTM().a;
    const distances = problem.get("points").map(toPage).map(([x, y]) => Math.hypot(x - u, y - v));
    const nearest = Math.min(...distances);
    if (nearest <= reach) selected = distances.lastIndexOf(nearest);
    else actions.add([u, v]);
    if (selected >= 0) {
      const [x, y] = toPage(problem.get("points")[selected]);
      grip = [x - u, y - v];
      plane.setPointerCapture(event.pointerId);
    }
    plane.focus({ preventScroll: true });
    draw();
  });
  plane.addEventListener("pointermove", (event) => {
    if (grip && event.isPrimary) moveTo(pointer(event).map((value, k) => value + grip[k]));
  });
  plane.addEventListener("lostpointercapture", () => { grip = null; });
  plane.addEventListener("mousedown", (event) => { event.preventDefault(); event.stopPropagation(); }); // keeps the focus here
  plane.addEventListener("dblclick", actions.relabel);
  plane.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const points = problem.get("points"), key = event.key.toLowerCase(), arrow = ARROWS[event.key];
    if (arrow && points[selected]) moveTo(toPage(points[selected]).map((value, k) => value + arrow[k] * (event.shiftKey ? 20 : 4)));
    else if (key === "n" || arrow) selected = selected + 1 < points.length ? selected + 1 : 0;
    else if (key === "p") selected = (selected > 0 ? selected : points.length) - 1;
    else if (key === "a") actions.add();
    else if (key === "r") actions.relabel();
    else if (key === "delete" || key === "backspace") actions.remove();
    else return;
    event.preventDefault();
    event.stopPropagation();
    draw();
  });

  for (const [key, text] of Object.entries(FIGURES)) find("dl").insertAdjacentHTML("beforeend", `<dt>${text}</dt><dd class="figure ${key}"></dd>`);
  control("kernel").append(...setting.kernels.map((name) => new Option(name, name)));
  control("sign").append(new Option(`● class ${label(1)}`, 1), new Option(`■ class ${label(-1)}`, -1));
  const middle = Math.round(Math.log10(setting.gamma));
  Object.assign(control("gamma"), { min: middle - 2, max: middle + 2 });
  control("kernel").addEventListener("change", ({ target }) => edit("kernel", target.value));
  control("hard").addEventListener("change", ({ target }) => edit("hard", target.checked));
  for (const name of ["C", "gamma"]) control(name).addEventListener("input", ({ target }) => edit(name, Number(short(10 ** target.value))));
  for (const [name, action] of Object.entries(actions)) control(name).addEventListener("click", () => action());

  // The next request goes out after the model has finished taking in this answer.
  const onScene = () => queueMicrotask(() => { problem.send(); draw(); });
  model.on("change:_scene", onScene);
  draw();
  return () => model.off("change:_scene", onScene);
}

export default { render };
