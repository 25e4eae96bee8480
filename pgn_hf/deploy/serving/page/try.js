"use strict";
const [form, status, alarm, bar] = ["form", "[role=status]", "[role=alert]", "progress"].map((name) => document.querySelector(name));
const [documents, size, clock, runButton, cancelButton] = ["documents", "size", "clock", "run", "cancel"].map((id) => document.getElementById(id));
const fields = form.elements;
const mostBytes = Number(form.dataset.mostBytes);
const mostCharacters = Number(form.dataset.mostCharacters) || Infinity;
let running = null;

/** An error in words for the page's reader, and the field in which to mend it. */
class Fault extends Error {
  constructor(message, field) {
    super(message);
    this.field = field;
  }
}

const texts = () => [...form.querySelectorAll("[name=text], [name=document]")];
const isAsked = (field) => field && !field.closest("[hidden]");
const isBlank = (field) => !/[^\s\p{Cf}]/u.test(field.value);
const number = (value) => value.toLocaleString("en");
// Half of a surrogate pair is no text to the server.
const valueOf = (field) => field.value.replace(/\p{Cs}/gu, "\ufffd");

function requestBody(schema) {
  const question = isAsked(fields.question) ? valueOf(fields.question) : undefined;
  const [text] = texts().map(valueOf);
  const inputs = documents ? { question, documents: texts().map(valueOf) } : fields.schema ? { question, context: text } : text;
  return JSON.stringify({ inputs, parameters: { schema, tgt_lang: fields.language?.value.trim() || undefined }, stream: true });
}

/** The texts' size, the nearer of its limits in words, and how many characters must go. */
function measure(body) {
  const characters = texts().reduce((sum, field) => sum + [...field.value].length, 0);
  const bytes = new TextEncoder().encode(body).length;
  const [byCharacters, byBytes] = [characters - mostCharacters, Math.ceil(characters * (1 - mostBytes / bytes))];
  const countsCharacters = mostCharacters < mostBytes && (byBytes <= 0 || byBytes < byCharacters);
  const used = countsCharacters
    ? `${number(characters)} of ${number(mostCharacters)} characters`
    : `${number(Math.ceil(bytes / 100) / 10)} of ${number(mostBytes / 1000)} kB`;
  return { characters, used, excess: Math.max(byCharacters, byBytes) };
}

function readSchema() {
  // Without a choice of mode, the field starts with the server's own schema.
  if (!isAsked(fields.schema) || (!fields.mode && fields.schema.value === fields.schema.defaultValue)) return undefined;
  let schema;
  try {
    schema = JSON.parse(fields.schema.value);
  } catch (error) {
    const line = error.message.match(/line \d+/);
    const fix = 'Check its brackets, commas and straight "quotation marks".';
    throw new Fault(`The schema is not valid JSON${line ? `, at ${line[0]}` : ""}. ${fix}`, fields.schema);
  }
  if (schema?.constructor !== Object) throw new Fault('The schema must be an object with "properties".', fields.schema);
  return schema;
}

/** What can be told without the server is told at once. */
function checkedBody() {
  if (texts().every(isBlank)) throw new Fault(`Type or paste ${documents ? "a document" : "a text"} first.`, texts()[0]);
  if (isAsked(fields.question) && isBlank(fields.question)) throw new Fault("Type a question first.", fields.question);
  if (!/^([A-Za-z][\w-]{0,19})?$/.test(fields.language?.value.trim() ?? "")) {
    throw new Fault("Give the language as a code or a word in English, such as zh, pt-BR or French.", fields.language);
  }
  if (fields.token && isBlank(fields.token)) throw new Fault("This server needs its token. Ask whoever runs it.", fields.token);
  if (/[^ -~]/.test(fields.token?.value.trim() ?? "")) throw refusal(401);
  const body = requestBody(readSchema());
  const { used, excess } = measure(body);
  if (excess > 0) {
    const cut = excess === 1 ? "one character" : `${number(excess)} characters`;
    throw new Fault(`That is too long: ${used}. Take out at least ${cut}.`, texts()[0]);
  }
  return body;
}

function refusal(code, cause) {
  if (code === 401) return new Fault("That token is wrong. Check it, or ask whoever runs the server.", fields.token);
  if (code === 413) return new Fault("That is too long for this server. Shorten it.", texts()[0]);
  if (code === 503) return new Fault("The server is busy. Try again in a moment.");
  if (code >= 500 || !cause) return new Fault("Something went wrong on the server. Try again, or tell whoever runs it.");
  // The library speaks to a programmer, who has lists of texts, and settings that the page lacks.
  const message = cause
    .replace("`tgt_lang`", "a target language")
    .replace(/^(Text|Context) 1\b/, "The text")
    .replace(/documents\[(\d+)\]/g, (_, index) => `document ${Number(index) + 1}`)
    .replace(/ \(`\w+`\)|, or (raise `\w+`|use a model [^.]*)|(?<=\.) [^.]*`(prefix|\w+_\w+)`[^.]*\./g, "")
    .replace(/`([^`]*)`/g, "“$1”");
  return new Fault(message, /schema/i.test(cause) ? fields.schema : /tgt_lang|language|translates/.test(cause) ? fields.language : undefined);
}

async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let part; !(part = await reader.read()).done; ) {
    const whole = (rest + part.value).split("\n\n");
    rest = whole.pop();
    yield* whole.map((event) => JSON.parse(event.slice("data: ".length)));
  }
}

async function explanation(body, signal) {
  const authorization = fields.token && { Authorization: `Bearer ${fields.token.value.trim()}` };
  const headers = { "Content-Type": "application/json", ...authorization };
  const { characters } = measure(body);
  const response = await fetch("explain", { method: "POST", headers, body, signal });
  // A proxy's refusal is no JSON.
  if (!response.ok) throw refusal(response.status, (await response.json().catch(() => ({}))).error);
  for await (const event of events(response)) {
    if (event.html) return event.html;
    if (event.error) throw refusal(event.status ?? 500, event.error);
    showProgress(event.characters === null ? null : event.characters / characters);
  }
  throw new Error("The stream ended early.");
}

/** The share is null while the request waits in the queue. */
function showProgress(share) {
  const isKnown = 0 < share && share < 1;
  if (isKnown) bar.value = share;
  else bar.removeAttribute("value");
  const phase = share === null ? "Waiting for other requests…" : share < 1 ? "Working…" : "Finishing…";
  const text = isKnown ? `${phase} ${Math.floor(100 * share)}%` : phase;
  // A screen reader speaks each change.
  if (status.textContent !== text) status.textContent = text;
}

/** Each result gets a frame of its own. One that is loaded again adds to the history, and stays blank if it was hidden. */
function showResult(html) {
  const frame = Object.assign(document.createElement("iframe"), { title: "The result", sandbox: "allow-scripts" });
  // Without a base of its own, a link to a row would load this page into the frame.
  frame.srcdoc = html.replace("<head>", '<head><base href="about:srcdoc">');
  document.body.append(frame);
  frame.scrollIntoView({ block: "nearest" });
}

function showFault({ message, field }) {
  alarm.textContent = message;
  field?.setAttribute("aria-invalid", "true");
  field?.focus({ preventScroll: true });
  alarm.scrollIntoView({ block: "nearest" });
}

function setRunning(controller) {
  running = controller;
  if (!running && document.activeElement === cancelButton) runButton.focus({ preventScroll: true });
  cancelButton.hidden = bar.hidden = !running;
  status.textContent = clock.textContent = "";
}

/** A new run takes the place of one that has not ended. */
async function run() {
  running?.abort();
  const [own, start] = [new AbortController(), performance.now()];
  const seconds = (digits) => `${((performance.now() - start) / 1000).toFixed(digits)} s`;
  const timer = setInterval(() => (clock.textContent = seconds(0)), 1000);
  document.querySelector("iframe")?.remove();
  for (const field of fields) field.removeAttribute("aria-invalid");
  alarm.textContent = "";
  setRunning(own);
  showProgress(0);
  try {
    const body = checkedBody();
    status.parentNode.scrollIntoView({ block: "nearest" });
    const html = await explanation(body, own.signal);
    setRunning(null);
    status.textContent = `Done in ${seconds(1)}.`;
    showResult(html);
  } catch (error) {
    if (running !== own) return;
    setRunning(null);
    if (own.signal.aborted) status.textContent = "Cancelled.";
    else showFault(error instanceof Fault ? error : new Fault("The server can't be reached. Check that it runs, and try again."));
  } finally {
    clearInterval(timer);
  }
}

function update() {
  for (const name of fields.mode ? ["question", "schema"] : []) fields[name].parentNode.hidden = fields.mode.value !== name;
  for (const [index, box] of [...(documents?.children ?? [])].entries()) {
    box.querySelector("span").textContent = `Document ${index + 1}`;
    box.querySelector("button").ariaLabel = `Remove document ${index + 1}`;
  }
  const { used, excess } = measure(requestBody());
  size.textContent = used;
  size.classList.toggle("over", excess > 0);
}

document.getElementById("add")?.addEventListener("click", () => {
  const field = documents.appendChild(documents.firstElementChild.cloneNode(true)).querySelector("textarea");
  field.value = "";
  field.removeAttribute("aria-invalid");
  field.focus();
  update();
});
documents?.addEventListener("click", ({ target }) => {
  if (!target.matches("button")) return;
  target.parentNode.remove();
  texts().at(-1).focus();
  update();
});
cancelButton.addEventListener("click", () => running?.abort());
form.addEventListener("input", ({ target }) => {
  target.removeAttribute("aria-invalid");
  update();
});
form.addEventListener("submit", (event) => {
  event.preventDefault();
  run();
});
document.addEventListener("keydown", (event) => {
  // An input method, as for Chinese, has its own use for both keys.
  if (event.isComposing) return;
  if (event.key === "Escape") running?.abort();
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    run();
  }
});
// A browser fills the fields in again when its reader comes back.
addEventListener("pageshow", update);
update();
