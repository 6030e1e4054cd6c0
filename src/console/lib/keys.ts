import { hrefOf } from './route.js';

const VIEW_KEYS: Partial<Record<string, string>> = { i: 'inbox', s: 'sessions', d: 'drift', m: 'memory' };
let previous = '';
/** True until the user leaves a field. If the field is taken away first, the rest of the typing is still no shortcut. */
let isTyping = false;

function onKey(event: KeyboardEvent): void {
  const { key, target, metaKey, ctrlKey, altKey } = event;
  if (key === 'Escape' || key === 'Tab') isTyping = false;
  if (metaKey || ctrlKey || altKey || (target as Element).closest('input, textarea, select, dialog')) return;
  if (isTyping) {
    if (key.length === 1) event.preventDefault();
    return;
  }
  const view = previous === 'g' ? VIEW_KEYS[key] : undefined;
  previous = key;
  if (view) location.hash = hrefOf(view);
  if (key !== 'j' && key !== 'k') return;
  const items = [...document.querySelectorAll<HTMLElement>('[data-item]')];
  const current = items.findIndex((item) => item.contains(document.activeElement));
  items[Math.max(0, current + (key === 'j' ? 1 : -1))]?.focus();
}

/** `g` and a letter goes to a view, and `j` and `k` move between items. No key decides anything. */
export function listenForKeys(): void {
  addEventListener('keydown', onKey);
  addEventListener('input', () => (isTyping = true));
  for (const type of ['pointerdown', 'submit', 'hashchange']) addEventListener(type, () => (isTyping = false));
}
