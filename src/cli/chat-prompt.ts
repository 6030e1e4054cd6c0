import type { Session } from '../client/session.js';
import type { Attendant } from './attendant.js';
import { HOLD_UPS, type Opening } from './exchange.js';
import { whenAborted } from './signals.js';
import { isInteractive } from './render/terminal.js';

/** Watches from an offset until the session starts an exchange, or may need a person. Undefined if the watch ends first. */
async function nextStir(session: Session, from: number, signal: AbortSignal): Promise<Opening | undefined> {
  for await (const event of session.watch({ from, signal })) {
    if (event.type !== 'entry') continue;
    const { entry } = event;
    if (entry.type === 'exchange') return { id: entry.id, offset: entry.offset };
    if (HOLD_UPS.includes(entry.type)) return { offset: entry.offset };
  }
  return undefined;
}

/**
 * Waits at the prompt of `chat`, and returns the line that was typed, or undefined at the end of the input. On a terminal
 * it also watches the log from `from`, because a wait in the background can wake the session meanwhile. It then returns
 * the opening of that exchange, or has the attendant deal with a new request.
 */
export async function prompt(
  session: Session,
  attendant: Attendant,
  from: number,
  stop: AbortSignal,
): Promise<string | Opening | undefined> {
  const { keyboard } = attendant;
  if (!isInteractive()) return keyboard.line(stop);
  for (let next = from; ;) {
    const done = new AbortController();
    const signal = AbortSignal.any([stop, done.signal]);
    const typing = keyboard.line(signal);
    // If the watch ends or fails, the prompt stays. The next message then reports what is wrong.
    const stirring = nextStir(session, next, signal)
      .catch(() => undefined)
      .then((stir) => stir ?? whenAborted(signal));
    await Promise.race([typing, stirring]);
    done.abort();
    const [line, stir] = await Promise.all([typing, stirring]);
    if (line !== undefined || !stir) return line;
    if (stir.id !== undefined) return stir;
    await attendant.attend(await session.status(), stop);
    next = stir.offset + 1;
  }
}
