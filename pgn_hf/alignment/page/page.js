"use strict";
const panel = document.getElementById("panel");
const examples = new Map();
let current = null;
let litSource = null;

/** An example's words, each a list of steps in the order that explanation.py packs them, and its source's characters. */
async function unpack(article) {
  const bytes = Uint8Array.from(atob(article.dataset.details), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const words = (await new Response(stream).json()).map((steps) =>
    steps.map(([pGen, share, oov, chosen, candidates, places, ...from]) => ({
      pGen, share, oov, chosen, candidates, places, from,
    })),
  );
  // Spans count code points, and JavaScript's strings don't.
  return { words, characters: Array.from(article.querySelector(".source").textContent) };
}

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

const percent = (thousandths) => `${(thousandths / 10).toFixed(1)}%`;

function stepCard({ pGen, share, oov, chosen, candidates }, position, steps) {
  const names = candidates.map(([token]) => token.trim());
  // A space shows only where it is all that tells two tokens apart.
  const label = (index) =>
    names[index] && names.indexOf(names[index]) === names.lastIndexOf(names[index])
      ? names[index]
      : candidates[index][0].replaceAll(" ", "␣").replaceAll("\n", "↵");
  const rows = candidates.flatMap(([, generated, copied], index) => {
    const parts = Object.entries({ generated, copied }).map(([kind, size]) => {
      const part = element("span", kind);
      part.style.width = percent(size);
      return part;
    });
    const bar = element("span", "bar", ...parts);
    bar.role = "img";
    bar.title = bar.ariaLabel = `${percent(generated)} generated, ${percent(copied)} copied`;
    const weight = index === chosen ? " chosen" : "";
    const name = element("span", `name${weight}`, element("bdi", "", label(index)));
    name.title = label(index);
    return [name, bar, element("span", `number${weight}`, percent(generated + copied))];
  });
  const notes = [oov && "OOV", steps.length > 1 && `token ${position + 1} of ${steps.length}`];
  return element(
    "div",
    "step",
    element("div", "heading", element("h3", "", element("bdi", "", label(chosen))), notes.filter(Boolean).join(" · ")),
    element("p", "facts", `${percent(share)} copied · p_gen ${(pGen / 1000).toFixed(3)}`),
    element("div", "candidates", ...rows),
  );
}

/** Shade the source by the pointer's weight, and frame what the steps were copied from. */
function light(source, characters, steps) {
  const spans = steps.flatMap(({ places, from }) => [
    ...places.map(([start, length, weight]) => ({ start, end: start + length, weight })),
    ...(from.length ? [{ start: from[0], end: from[1], weight: 1000, from: true }] : []),
  ]);
  const edges = [...new Set([0, characters.length, ...spans.flatMap(({ start, end }) => [start, end])])];
  edges.sort((a, b) => a - b);
  const pieces = edges.slice(1).map((end, index) => {
    const text = characters.slice(edges[index], end).join("");
    const over = spans.filter((span) => span.start < end && end <= span.end);
    if (!over.length) return text;
    const mark = element("mark", over.some((span) => span.from) ? "from" : "", text);
    mark.style.setProperty("--weight", Math.sqrt(Math.max(...over.map((span) => span.weight)) / 1000));
    return mark;
  });
  litSource?.replaceChildren(litSource.textContent);
  litSource = source;
  source.replaceChildren(...pieces);

  const weight = (mark) => Number(mark.style.getPropertyValue("--weight"));
  const [mark] = [...source.children].sort((a, b) => weight(b) - weight(a));
  const top = mark?.offsetTop - source.scrollTop;
  if (top < 0 || top + mark?.offsetHeight > source.clientHeight) {
    source.scrollTop = mark.offsetTop - source.clientHeight / 3;
  }
}

async function show(word) {
  if (!word || word === current) return;
  current?.classList.remove("current");
  current = word;
  word.classList.add("current");
  const article = word.closest("article");
  if (!examples.has(article)) examples.set(article, unpack(article));
  const { words, characters } = await examples.get(article);
  if (word !== current) return;
  const steps = words[[...word.parentNode.children].indexOf(word)];
  light(article.querySelector(".source"), characters, steps);
  panel.replaceChildren(...steps.map(stepCard));
  panel.scrollLeft = 0;
}

/** Each output is one stop for Tab, and the arrow keys move within it. */
function focusOn(word) {
  if (!word) return;
  const last = word.parentNode.querySelector("[tabindex]");
  word.tabIndex = 0;
  word.focus();
  if (last !== word) last.removeAttribute("tabindex");
}

const wordAt = (event) => event.target.closest?.(".output > span");

for (const first of document.querySelectorAll(".output > :first-child")) first.tabIndex = 0;
// Not mouseover, which also fires when the arrow keys scroll the page under a mouse at rest.
document.addEventListener("mousemove", (event) => show(wordAt(event)));
// The way to the panel leads over other words. There, the word that was clicked comes back.
panel.addEventListener("mouseenter", () => show(document.querySelector(".output > :focus")));
document.addEventListener("focusin", (event) => show(wordAt(event)));
document.addEventListener("click", (event) => focusOn(wordAt(event)));
document.addEventListener("keydown", (event) => {
  const word = wordAt(event);
  if (!word || event.altKey || event.ctrlKey || event.metaKey) return;
  const [next, previous] = word.parentNode.matches(":dir(rtl)") ? ["ArrowLeft", "ArrowRight"] : ["ArrowRight", "ArrowLeft"];
  const moves = {
    [next]: word.nextElementSibling,
    [previous]: word.previousElementSibling,
    Home: word.parentNode.firstElementChild,
    End: word.parentNode.lastElementChild,
  };
  if (event.key in moves) {
    event.preventDefault();
    focusOn(moves[event.key]);
  }
});
