// A preview describes what the form held when it was made, so any later edit withdraws it.
document.addEventListener("input", (event) => {
  const selector = event.target.form?.dataset.previewed;
  if (selector) document.querySelector(selector).replaceChildren();
});

// The server carries out a repeated form only once, but a browser shows only the last answer,
// and a new token is in the first. So the second click of a double click sends nothing.
const DOUBLE_CLICK_MS = 2000;
let lastSent = null;
document.addEventListener("submit", (event) => {
  if (event.defaultPrevented || event.target.method !== "post") return;
  const isRepeat = lastSent?.button === event.submitter && event.timeStamp - lastSent.at < DOUBLE_CLICK_MS;
  if (isRepeat) event.preventDefault();
  else lastSent = { button: event.submitter, at: event.timeStamp };
});

for (const [name, failed] of [["htmx:beforeRequest", false], ["htmx:responseError", true], ["htmx:sendError", true]]) {
  document.addEventListener(name, () => {
    document.getElementById("request-failed").hidden = !failed;
  });
}

document.querySelector('[aria-invalid="true"]')?.focus();
document.querySelector(".tabs [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
