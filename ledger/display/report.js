/* Lines are joined when this is put in the page, so comments take this form and statements end in a semicolon. */
const [words, ending, found] = ["words", "ending", "found"].map((id) => document.getElementById(id));
const folded = (text) => text.normalize("NFKC").toLowerCase();
const runs = [...document.querySelectorAll(".run")].map((node) => ({ node, text: folded(node.textContent) }));

function search() {
  const wanted = folded(words.value).split(/\s+/);
  let count = 0;
  for (const { node, text } of runs) {
    const fits = [node.dataset.ending, ""].includes(ending.value) && wanted.every((word) => text.includes(word));
    node.hidden = !fits;
    count += fits;
  }
  found.textContent = `${count.toLocaleString("en")} of ${runs.length.toLocaleString("en")}`;
}

words.addEventListener("input", search);
ending.addEventListener("change", search);
window.addEventListener("pageshow", search);
search();
