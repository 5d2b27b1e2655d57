// A section of the page that shows the answer to its latest question, or why there is none. Never an older one.

import { find, html, present, within } from "./dom.js";
import { stringify } from "./json.js";
import { steadily } from "./scrolling.js";
import { Problem } from "./service.js";

/** The service's warnings, to stand above what they are about. */
export const warningsOf = (answer) =>
  (answer.warnings ?? []).map((text) => html("p", { class: "warning" }, html("b", {}, "Warning: "), text));

export class Panel {
  #running = new AbortController();
  #question = "";

  constructor(id) {
    this.section = find(id);
    this.content = within(this.section, ".content");
    this.problem = within(this.section, ".problem");
  }

  /** Shows what `answer(signal)` makes, unless the same `question` is being answered, or has been. Tells if it did. */
  async ask(question, answer) {
    if (stringify(question) === this.#question) return false;
    this.#running.abort();
    const { signal } = (this.#running = new AbortController());
    this.#question = stringify(question);
    steadily(() => this.section.setAttribute("aria-busy", "true"));
    try {
      const made = await answer(signal);
      if (!signal.aborted) this.#show(made, "");
    } catch (error) {
      if (signal.aborted) return false;
      if (!(error instanceof Problem && error.lasts)) this.#question = "";
      this.#show(warningsOf(error), /** @type {Error} */ (error).message);
    }
    return !signal.aborted;
  }

  stop(reason = "") {
    this.#running.abort();
    this.#question = "";
    this.#show([], reason);
  }

  #show(made, problem) {
    steadily(() => {
      this.content.replaceChildren(...present([made]));
      this.problem.textContent = problem;
      this.problem.hidden = !problem;
      this.section.setAttribute("aria-busy", "false");
    });
  }
}
