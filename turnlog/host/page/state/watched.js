/** State that views draw from. However often it changes, they are told once a frame. */
export class Watched {
  /** @type {Set<() => void>} */
  #views = new Set();
  #due = false;

  /** Draw now, and after each change until `signal` aborts.
   * @param {() => void} draw @param {AbortSignal} signal */
  watch(draw, signal) {
    this.#views.add(draw);
    signal.addEventListener("abort", () => this.#views.delete(draw));
    draw();
  }

  changed() {
    if (this.#due) return;
    this.#due = true;
    requestAnimationFrame(() => {
      this.#due = false;
      for (const draw of this.#views) draw();
    });
  }
}
