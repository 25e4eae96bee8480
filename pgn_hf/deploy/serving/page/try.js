"use strict";
const [form, button, message, frame] = ["form", "button", "[role=status]", "iframe"].map((name) => document.querySelector(name));

async function explanation({ text, question, tgt_lang, token }) {
  const response = await fetch("explain", {
    method: "POST",
    headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
    body: JSON.stringify({
      inputs: question === undefined ? text : { question, context: text },
      parameters: { tgt_lang: tgt_lang?.trim() || undefined },
    }),
  });
  const { html, error } = await response.json();
  if (!response.ok) throw new Error(error);
  return html;
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (button.ariaDisabled) return;
  // Not `disabled`, which would take the keyboard's focus away.
  button.ariaDisabled = true;
  message.textContent = "Working…";
  try {
    const html = await explanation(Object.fromEntries(new FormData(form)));
    // Without a base of its own, a link to a row would load this page into the frame.
    frame.srcdoc = html.replace("<head>", '<head><base href="about:srcdoc">');
    [frame.hidden, message.textContent] = [false, ""];
  } catch (error) {
    [frame.hidden, message.textContent] = [true, `Error: ${error.message}`];
  }
  button.ariaDisabled = null;
});
form.addEventListener("keydown", (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && form.requestSubmit());
