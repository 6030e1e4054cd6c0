import { digestText } from '../../messages/digest.js';
import type { ConversationItem } from '../../context/conversation.js';
import type { Recorded } from './judge.js';
import type { Player } from './player.js';
import type { Shelf } from '../../store/request-fitting.js';

/** A recorded turn, and who is to play it again. */
export interface Scene {
  readonly session: string;
  readonly offset: number;
  readonly recorded: Recorded;
  readonly candidate: Player;
  readonly control?: Player;
  /** Where a live session's attachments are. */
  readonly shelf?: Shelf;
  /** Gives what the model saw. It is read when it is needed, so that a large sample does not fill the memory. */
  readonly context: (resultBytes: number) => Promise<ConversationItem[]>;
}

/** A sample is drawn from this many of a session's latest turns, or from more if it needs more of that session. */
const RECENT_TURNS = 20;

export function turnsToConsider(sample: number, sessions: number): number {
  return Math.max(RECENT_TURNS, Math.ceil(sample / sessions));
}

/** Orders items by a digest of the seed and of their names, so that one more session does not reorder the others. */
export function shuffled<T>(items: readonly T[], seed: number, nameOf: (item: T) => string): T[] {
  return items
    .map((item) => ({ item, rank: digestText(`${seed}/${nameOf(item)}`) }))
    .sort((a, b) => (a.rank < b.rank ? -1 : 1))
    .map(({ item }) => item);
}

/** Takes one turn from each session, then a second from each, and so on, so that no long session fills the sample. */
export function draw<Turn extends Pick<Scene, 'session' | 'offset'>>(
  bySession: readonly (readonly Turn[])[],
  { sample, seed }: { readonly sample: number; readonly seed: number },
): Turn[] {
  return bySession
    .flatMap((turns) =>
      shuffled(turns, seed, (one) => `${one.session}/${one.offset}`).map((turn, round) => ({ turn, round })),
    )
    .sort((a, b) => a.round - b.round)
    .slice(0, sample)
    .map(({ turn }) => turn);
}
