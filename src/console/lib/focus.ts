import type { HTMLAttributes, RefObject } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { kept } from './store.js';

/** When the element that has the focus is removed, the card or pane around it takes the focus. Nothing else moves it. */
export function keepFocusNear(): void {
  let trail: HTMLElement[] = [];
  addEventListener('focusin', (event) => {
    trail = event.composedPath().filter((target) => target instanceof HTMLElement);
  });
  new MutationObserver(() => {
    if (trail[0]?.isConnected !== false || document.activeElement !== document.body) return;
    trail.find((element) => element.isConnected && element.hasAttribute('tabindex'))?.focus({ preventScroll: true });
  }).observe(document.body, { childList: true, subtree: true });
}

/** Gives the props of a list that is scrolled and focused as it was left. `isReady` says that it has its items. */
export function usePlace(
  key: string,
  isReady: boolean,
): Pick<HTMLAttributes<HTMLDivElement>, 'onScroll' | 'onFocusIn'> & { ref: RefObject<HTMLDivElement> } {
  const ref = useRef<HTMLDivElement>(null);
  const place = kept<{ top: number; href?: string | null }>(`place ${key}`, { top: 0 }).value;
  useLayoutEffect(() => {
    if (!isReady || !ref.current) return;
    ref.current.scrollTop = place.top;
    const link = [...ref.current.querySelectorAll('a')].find((one) => one.getAttribute('href') === place.href);
    if (document.activeElement?.matches('main')) link?.focus({ preventScroll: true });
  }, [key, isReady]);
  return {
    ref,
    onScroll({ currentTarget }) {
      if (isReady) place.top = currentTarget.scrollTop;
    },
    onFocusIn({ target }) {
      place.href = (target as Element).getAttribute('href') ?? undefined;
    },
  };
}
