import type { ButtonHTMLAttributes, JSX } from 'preact';
import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { Store } from '../lib/store.js';

// The page changes by itself, so a button can arrive where someone was about to click on another. Every button that acts
// on a session therefore takes a click only once it has stood still, and never the first click of a pointer that it slid under.

const STEADY_MS = 1_000;
const LOOK_MS = 100;
const NOTICE_MS = 5_000;

const refusedClicks = new Store(0);
/** Where the mouse is or a finger last was, and the card that was last clicked in. */
const pointer = { x: -1, y: -1, card: null as Element | null };

for (const type of ['pointermove', 'pointerdown'] as const) {
  addEventListener(type, ({ clientX: x, clientY: y }) => Object.assign(pointer, { x, y }));
}
addEventListener('click', ({ target }) => (pointer.card = (target as Element).closest('article')), { capture: true });

/** Follows where one button is. */
class Whereabouts {
  readonly #button: HTMLButtonElement;
  #onScreen = '';
  #inLayout = '';
  #since = 0;
  #hasSlidUnder = false;

  constructor(button: HTMLButtonElement) {
    this.#button = button;
  }

  /** Gives true if the button has stood still for long enough. Scrolling is the user's own doing, so it does not count. */
  look(): boolean {
    const button = this.#button;
    const [card, pane] = [button.closest('article') ?? button, button.closest('.scroller, .page')];
    const { left, top, right, bottom } = button.getBoundingClientRect();
    const face = [button.textContent, button.disabled];
    const onScreen = [left, top, card.getBoundingClientRect().top, face].join();
    const inLayout = [
      button.offsetLeft,
      button.offsetTop,
      card.offsetTop,
      pane?.scrollHeight,
      pane?.clientHeight,
      face,
    ].join();
    if (onScreen !== this.#onScreen && inLayout !== this.#inLayout) {
      this.#since = performance.now();
      this.#hasSlidUnder = card !== pointer.card;
    }
    [this.#onScreen, this.#inLayout] = [onScreen, inLayout];
    this.#hasSlidUnder &&= pointer.x >= left && pointer.x <= right && pointer.y >= top && pointer.y <= bottom;
    return performance.now() - this.#since >= STEADY_MS;
  }

  /** A refusal starts the wait again, so that no run of quick clicks gets through. */
  takesClick(): boolean {
    const isSteady = this.look();
    if (isSteady && !this.#hasSlidUnder) return true;
    if (isSteady) this.#hasSlidUnder = false;
    this.#since = performance.now();
    return false;
  }
}

type Props = Omit<ButtonHTMLAttributes, 'onClick'> & { onClick?: () => void };

export function SteadyButton({ onClick, ...props }: Props): JSX.Element {
  const button = useRef<HTMLButtonElement>(null);
  const whereabouts = useRef<Whereabouts>();
  const [isSteady, setSteady] = useState(false);
  const look = (): void => {
    if (button.current) setSteady((whereabouts.current ??= new Whereabouts(button.current)).look());
  };
  useLayoutEffect(() => {
    look();
    const timer = setInterval(look, LOOK_MS);
    return () => {
      clearInterval(timer);
    };
  }, []);
  function click(event: MouseEvent): void {
    // A key goes to the focus, wherever that has moved. Its click has no `detail`.
    if (event.detail === 0 || whereabouts.current?.takesClick()) {
      onClick?.();
      return;
    }
    event.preventDefault();
    look();
    refusedClicks.set(refusedClicks.value + 1);
  }
  return <button {...props} ref={button} aria-disabled={!isSteady} onClick={click} />;
}

/** Says that a click was refused. It floats, so that it moves nothing. */
export function RefusedClick(): JSX.Element | null {
  const count = refusedClicks.use();
  useEffect(() => {
    const timer = setTimeout(() => {
      refusedClicks.set(0);
    }, NOTICE_MS);
    return () => {
      clearTimeout(timer);
    };
  }, [count]);
  if (count === 0) return null;
  return (
    <p class="toast" role="alert">
      That click did nothing, because the page had just changed under it. Read it again first.
    </p>
  );
}
