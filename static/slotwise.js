// A preview describes what the form held when it was made, so any later edit withdraws it.
document.addEventListener("input", (event) => {
  const selector = event.target.form?.dataset.previewed;
  if (selector) document.querySelector(selector).replaceChildren();
});

for (const [name, failed] of [["htmx:beforeRequest", false], ["htmx:responseError", true], ["htmx:sendError", true]]) {
  document.addEventListener(name, () => {
    document.getElementById("request-failed").hidden = !failed;
  });
}

document.querySelector('[aria-invalid="true"]')?.focus();
document.querySelector(".tabs [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
