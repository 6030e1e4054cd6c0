import type { ToolCall, Usage } from '../../messages/values.js';

/** How a rehearsed turn compares with the recorded one, from the worst to the most harmless. */
export const TURN_KINDS = [
  'rejected',
  'invalid',
  'other_tools',
  'calls_for_answer',
  'answer_for_calls',
  'other_arguments',
  'failed',
  'answer',
  'same_calls',
] as const;

/**
 * `rejected`: the provider refused the request. `invalid`: a schema refused the arguments or the output. `answer`: both
 * turns are answers, whose texts are not judged. `failed`: the provider gave no turn to compare, as in an outage.
 */
export type TurnKind = (typeof TURN_KINDS)[number];

export function isChanged(kind: TurnKind): boolean {
  return kind !== 'failed' && kind !== 'answer' && kind !== 'same_calls';
}

/** What a model said in one turn. */
export interface TurnContent {
  readonly text: string;
  readonly calls: readonly Pick<ToolCall, 'name' | 'arguments'>[];
  readonly usage?: Usage;
}

/** What one definition made of a recorded turn's context. */
export interface Take extends TurnContent {
  readonly kind: TurnKind;
  /** Why it is `rejected`, `invalid` or `failed`. */
  readonly problem?: string;
  /** A call that only one of the two turns makes is to a tool that may need approval. */
  readonly touchesApproval: boolean;
}

export interface RehearsedTurn {
  readonly session: string;
  /** Of the turn in the session's log. In an export it is the index of the message, from 0. */
  readonly offset: number;
  /** The last message that the model read, shortened. */
  readonly prompt: string;
  readonly recorded: TurnContent;
  /** On the new build. */
  readonly candidate: Take;
  /** On the old definition. */
  readonly control?: Take;
}

export interface Tally {
  /** The turns that could be compared, and those of them that changed. */
  readonly compared: number;
  readonly changed: number;
  /** From 0 to 1, or null if nothing was compared. */
  readonly share: number | null;
  readonly kinds: Readonly<Partial<Record<TurnKind, number>>>;
  readonly usage: Usage;
}

/** What the sample is expected to use, and the caps that apply. Costs are in US dollars. */
export interface Estimate {
  readonly turns: number;
  /** Turns, or whole sessions, that were drawn but cannot be rehearsed. The notes say why. */
  readonly leftOut?: number;
  readonly sessions: number;
  readonly requests: number;
  readonly usage: Usage;
  readonly maxCost: number;
  readonly maxTokens?: number;
}

export const LEFT_OUT = 'Left out:';

/** A session or a turn that was left out, or that has no control. */
export interface Note {
  readonly session: string;
  readonly offset?: number;
  readonly text: string;
}

export interface Rehearsal {
  readonly v: 1;
  readonly seed: number;
  readonly estimate: Estimate;
  /** Set if it ended before the whole sample was rehearsed. */
  readonly stopped?: 'cap' | 'signal';
  readonly candidate: Tally;
  /** Absent if no turn had a control. */
  readonly control?: Tally;
  /** What the turns that the new build answered used when they were recorded. */
  readonly recorded: Usage;
  /** All that the providers reported, including for requests that failed. */
  readonly spent: Usage;
  /** The worst come first. */
  readonly turns: readonly RehearsedTurn[];
  readonly notes: readonly Note[];
}
