// A double click, or a key that is held down, presses once.
// The first press often puts another control under the pointer or the focus, such as the next
// lane's × or a model in the picker, and the second must not reach it.

export function ignoreRepeatedPresses() {
  let pressed = null;
  const early = { capture: true };

  function ignore(event) {
    event.preventDefault();
    event.stopPropagation();
  }

  function onMouseDown(event) {
    // On the same element, a second press selects a word, which stays allowed.
    if (event.detail <= 1) pressed = event.target;
    else if (event.target !== pressed) ignore(event);
  }

  addEventListener("mousedown", onMouseDown, early);
  addEventListener("click", (event) => event.detail > 1 && ignore(event), early);
  addEventListener("keydown", (e) => e.repeat && e.key === "Enter" && ignore(e), early);
}
