"use strict";
const [panel, about, cards] = ["panel", "about", "steps"].map((id) => document.getElementById(id));
const examples = new Map();
let current = null;
let lit = [];

/** An example's words in the order that explanation.py packs them, and its source's characters. */
async function unpack(article) {
  const bytes = Uint8Array.from(atob(article.dataset.details), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const place = ([start, length, weight]) => ({ start, end: start + length, weight });
  const words = (await new Response(stream).json()).map(([places, notes, ...steps]) => ({
    places: places.map(place).sort((a, b) => a.start - b.start),
    notes,
    steps: steps.map(([text, pGen, share, oov, chosen, candidates, pointer]) => ({
      text, pGen, share, oov, chosen, candidates, pointer: pointer && place(pointer),
    })),
  }));
  // Spans count code points, and JavaScript's strings don't.
  return { words, characters: [...article.querySelectorAll(".read, .unread")].flatMap((part) => [...part.textContent]) };
}

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

const percent = (thousandths) => `${(thousandths / 10).toFixed(1)}%`;
const isolated = (text) => element("bdi", "", text);
const positionOf = (node) => [...node.parentNode.children].indexOf(node);
const quoted = ({ start, end, weight }, characters) =>
  ["“", isolated(characters.slice(start, end).join("")), `” ${weight}%`];

/** In words, all that the marks say. A screen reader speaks this line. */
function sentence(word, { places, notes }, characters) {
  const kind = getComputedStyle(word).getPropertyValue("--kind").replace(/["']/g, "");
  const from = places.flatMap((place, index) => [index ? ", " : "Came from ", ...quoted(place, characters)]);
  const messages = word.closest("article").querySelectorAll(".notes span");
  const said = notes.map((index) => ` ${messages[index].textContent}`);
  if (word.matches(".sentence")) {
    const count = ["No place in the source stands out.", "It came from one place."][places.length] ?? `It came from ${places.length} places.`;
    return [element("strong", "", `Sentence ${positionOf(word) + 1} of ${word.parentNode.children.length}`), `. ${count}`, ...said];
  }
  return [
    element("strong", "", isolated(word.dataset.name ?? word.textContent)),
    `: ${kind}. `,
    ...(word.dataset.name ? [] : from.length ? [...from, "."] : ["No word of the source stands out."]),
    ...said,
  ];
}

/** A card for each mark, the heaviest first, which leads to it. Two of them may be pages apart. */
function citationCards(marks) {
  return marks.map((mark) => {
    const name = mark.closest(".document")?.firstElementChild.textContent ?? "Source";
    const heading = element("span", "heading", element("strong", "", isolated(name)), `${mark.dataset.weight}%`);
    const card = element("button", "step", heading, Object.assign(element("span", "quote", mark.textContent), { dir: "auto" }));
    for (const type of ["focus", "click"]) card.addEventListener(type, () => reveal(mark));
    return Object.assign(card, { tabIndex: -1 });
  });
}

function stepCard({ text, pGen, share, oov, chosen, candidates, pointer }, position, count, characters) {
  const names = candidates.map(([token]) => token.trim());
  // A space shows only where it is all that tells two tokens apart.
  const label = (index) =>
    names[index] && names.indexOf(names[index]) === names.lastIndexOf(names[index])
      ? names[index]
      : candidates[index][0].replaceAll(" ", "␣").replaceAll("\n", "↵");
  const rows = candidates.flatMap(([, generated, copied], index) => {
    const parts = [generated, copied].map((size) => {
      const part = element("span", "");
      part.style.width = percent(size);
      return part;
    });
    const bar = element("span", "bar", ...parts);
    bar.role = "img";
    bar.title = bar.ariaLabel = `${percent(generated)} generated, ${percent(copied)} copied`;
    const weight = index === chosen ? " chosen" : "";
    const name = element("span", `name${weight}`, isolated(label(index)));
    name.title = label(index);
    return [name, bar, element("span", `number${weight}`, percent(generated + copied))];
  });
  const tags = [oov && "OOV", count > 1 && `token ${position + 1} of ${count}`].filter(Boolean).join(" · ");
  const card = element(
    "div",
    "step",
    element("div", "heading", element("h3", "", isolated(text || label(chosen))), tags),
    element("p", "facts", `${percent(share)} copied · p_gen ${(pGen / 1000).toFixed(3)}`),
    element("p", "facts", ...(pointer ? ["pointer on ", ...quoted(pointer, characters)] : ["pointer on no word"])),
    element("div", "candidates", ...rows),
  );
  return Object.assign(card, { tabIndex: -1, role: "group", ariaLabel: `${text || label(chosen)} ${tags}` });
}

/** Mark each place by its weight, and give the marks, the heaviest first. */
function light(source, characters, places) {
  lit = [...source.querySelectorAll(".read")];
  let done = Array.from(source.querySelector(".unread:first-child")?.textContent ?? "").length;
  const upTo = (edge) => characters.slice(done, (done = Math.max(done, edge))).join("");
  for (const part of lit) {
    const [start, end] = [done, done + Array.from(part.textContent).length];
    const pieces = places.filter((place) => start < place.end && place.start < end).flatMap((place) => {
      const [before, mark] = [upTo(place.start), element("mark", "", upTo(place.end))];
      mark.style.setProperty("--weight", Math.sqrt(place.weight / 100));
      mark.dataset.weight = place.weight;
      return [before, mark];
    });
    part.replaceChildren(...pieces, upTo(end));
  }
  return [...source.querySelectorAll("mark")].sort((a, b) => b.dataset.weight - a.dataset.weight);
}

function reveal(mark) {
  const source = mark.closest(".source");
  const title = mark.parentNode.previousElementSibling?.closest("strong")?.offsetHeight ?? 0;
  const top = mark.offsetTop - source.scrollTop;
  const underPanel = source.getBoundingClientRect().bottom - panel.getBoundingClientRect().top;
  const height = source.clientHeight - Math.min(Math.max(underPanel, 0), source.clientHeight / 2);
  if (top < title || top + mark.offsetHeight > height) source.scrollTop = mark.offsetTop - height / 3;
}

function clear() {
  current?.classList.remove("current");
  for (const part of lit) if (part.children.length) part.replaceChildren(part.textContent);
  [current, lit] = [null, []];
  about.replaceChildren();
  cards.replaceChildren();
}

async function show(word) {
  if (!word || word === current) return;
  clear();
  current = word;
  word.classList.add("current");
  const article = word.closest("article");
  if (!examples.has(article)) examples.set(article, unpack(article));
  const { words, characters } = await examples.get(article);
  if (word !== current) return;
  const details = words[positionOf(word)];
  const marks = light(article.querySelector(".source"), characters, details.places);
  if (marks.length) reveal(marks[0]);
  about.replaceChildren(...sentence(word, details, characters));
  const steps = details.steps.map((step, at) => stepCard(step, at, details.steps.length, characters));
  cards.replaceChildren(...(word.matches(".sentence") ? citationCards(marks) : steps));
  panel.scrollTop = cards.scrollLeft = 0;
}

/** Each output is one stop for Tab, and the arrow keys move within it. */
function focusOn(node) {
  if (node?.matches(".output > span")) {
    node.parentNode.querySelector("[tabindex='0']").tabIndex = -1;
    node.tabIndex = 0;
  }
  node?.focus({ preventScroll: true });
}

function isInView(word) {
  const { x, y, width, height } = [...word.getClientRects()].at(-1);
  return document.elementFromPoint(x + width / 2, y + height / 2) === word;
}

const wordAt = (event) => event.target.closest?.(".output > span");
const keptWord = () => document.querySelector(".output > :focus");

for (const first of document.querySelectorAll(".output > :first-child")) first.tabIndex = 0;
// A lone answer or summary opens with its first citation in view. That takes a layout, which a new or hidden frame lacks.
const opening = new ResizeObserver(([{ contentRect }]) => {
  if (!contentRect.width) return;
  opening.disconnect();
  if (!current) show(document.querySelector("[data-cited]") ?? document.querySelector(".output > .sentence"));
});
for (const source of document.querySelectorAll("article:only-child .source")) opening.observe(source);
// Not mouseover, which also fires when the arrow keys scroll the page under a mouse at rest.
document.addEventListener("mousemove", (event) => show(wordAt(event)));
// The way to the panel leads over other words. There, the clicked word comes back, unless the reader has scrolled on.
panel.addEventListener("mouseenter", () => keptWord() && isInView(keptWord()) && show(keptWord()));
document.addEventListener("focusin", (event) => show(wordAt(event)));
document.addEventListener("click", (event) => focusOn(wordAt(event)));
document.addEventListener("keydown", (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  const node = event.target.closest?.(".output > span, .step");
  const isCard = node?.matches(".step");
  if (event.key === "Escape" && !isCard) {
    keptWord()?.blur();
    clear();
  } else if (node) {
    const [next, previous] = node.parentNode.matches(":dir(rtl)") ? ["ArrowLeft", "ArrowRight"] : ["ArrowRight", "ArrowLeft"];
    const moves = {
      [next]: node.nextElementSibling,
      [previous]: node.previousElementSibling,
      Home: node.parentNode.firstElementChild,
      End: node.parentNode.lastElementChild,
      ...(isCard ? { ArrowUp: current, Escape: current } : { ArrowDown: cards.firstChild, Enter: cards.firstChild }),
    };
    if (event.key in moves) {
      event.preventDefault();
      focusOn(moves[event.key]);
      moves[event.key]?.scrollIntoView({ block: "nearest", inline: "nearest" });
    }
  }
});

/** A browser remembers a place in pixels, which is another row after a reload: unseen rows' heights are guesses. */
function rememberPlace() {
  const row = [...document.querySelectorAll("article")].find((article) => article.getBoundingClientRect().bottom > 0);
  const word = keptWord();
  const kept = word && { row: word.closest("article").id, position: positionOf(word) };
  history.replaceState({ row: row?.id, top: row?.getBoundingClientRect().top, kept }, "");
}

function returnToPlace() {
  const { row, top, kept } = history.state ?? {};
  const article = document.getElementById(row);
  if (!article) return;
  article.scrollIntoView();
  scrollBy(0, article.getBoundingClientRect().top - top);
  focusOn(document.querySelector(`#${kept?.row} .output`)?.children[kept.position]);
}

history.scrollRestoration = "manual";
for (const type of ["scrollend", "click", "keyup"]) document.addEventListener(type, rememberPlace);
for (const type of ["load", "popstate"]) addEventListener(type, returnToPlace);
