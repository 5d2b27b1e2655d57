// Keeps the card that is in use where it is on the screen, while the cards above it grow and shrink.

/** @type {Element | null} */
let inUse = null;

for (const name of ["pointerdown", "keydown"])
  addEventListener(name, ({ target }) => (inUse = target instanceof Element ? target.closest(".card") : null));

/** Makes a change to the page, and scrolls back by as much as it moved that card. */
export function steadily(change) {
  const before = inUse?.getBoundingClientRect();
  change();
  if (inUse && before && before.bottom > 0 && before.top < innerHeight)
    scrollBy(0, inUse.getBoundingClientRect().top - before.top);
}

/** Scrolls to the top of a card, and further if that leaves `part` of it below the screen. */
export function reveal(card, part = card) {
  inUse = card;
  card.scrollIntoView();
  if (part !== card) part.scrollIntoView({ block: "nearest" });
}
