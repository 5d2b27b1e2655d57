// A section of the page that shows the answer to its latest question, or why there is none. Never an older one.

import { find, present } from "./dom.js";

export class Panel {
  #running = null;
  #question = null;

  constructor(id) {
    this.section = find(id);
    this.content = this.section.querySelector(".content");
    this.problem = this.section.querySelector(".problem");
  }

  /** Shows what `answer(signal)` makes, unless the same `question` is being answered, or has been. */
  async ask(question, answer) {
    if (JSON.stringify(question) === this.#question) return;
    this.#running?.abort();
    const running = (this.#running = new AbortController());
    this.#question = JSON.stringify(question);
    this.section.setAttribute("aria-busy", "true");
    try {
      const made = await answer(running.signal);
      if (!running.signal.aborted) this.#show(made, "");
    } catch (error) {
      if (running.signal.aborted) return;
      if (!error.lasts) this.#question = null;
      this.#show([], error.message);
    }
  }

  stop(reason = "") {
    this.#running?.abort();
    this.#question = null;
    this.#show([], reason);
  }

  #show(made, problem) {
    this.content.replaceChildren(...present([made]));
    this.problem.textContent = problem;
    this.problem.hidden = !problem;
    this.section.setAttribute("aria-busy", "false");
  }
}
