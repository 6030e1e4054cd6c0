import type { InferenceClient, Model, Stop } from '../../messages/inference.js';
import type { Progress, ToolCall } from '../../messages/values.js';
import type { ResultStatus } from '../../session/log/entries.js';
import type { AgentPolicy } from '../../session/state/pin.js';
import type { ModelUsage } from '../../session/state/spending.js';
import { hasKind, KIND, type Marked } from '../mark.js';
import type { ToolSet } from '../tools/tool-set.js';
import type { Mount, Sandbox } from './workspace.js';

/** A client that runs a loop of its own, as a process in the session's sandbox. `longloop/acp` makes them. */
export interface Harness extends InferenceClient, Marked<'harness'> {
  /** @internal */
  readonly driver: Driver;
}

export function driverOf(client: unknown): Driver | undefined {
  return hasKind(client, 'harness') ? (client as Harness).driver : undefined;
}

export interface Driver {
  /** One for each kind of thing that the agent may ask leave to do. They are screened as any tool is, and the agent runs them. */
  readonly tools: ToolSet;
  readonly gateway: AgentPolicy['gateway'];
  /** How long an agent that waits is kept before it is stopped. */
  readonly keepAliveMs: number;
  /** Says what is installed on this worker. Throws `tools_unavailable` if nothing is. */
  policy(): AgentPolicy;
  /** Gives an agent whose process is starting. */
  start(launch: Launch): Agent;
}

export interface Launch {
  readonly sandbox: Sandbox;
  /** Three folders of the worker's: the workspace, the agent's home, and an empty one that no snapshot holds. */
  readonly dir: string;
  readonly home: string;
  readonly scratch: string;
  readonly mounts: readonly Mount[];
  /** Absent if the agent chooses. */
  readonly model: Model | undefined;
  readonly system: string;
  /** A budget in dollars applies, so a model with no known price is refused. */
  readonly needsPrices: boolean;
}

export interface Prose {
  readonly text: string;
  readonly reasoning: string;
}

export interface AgentResult {
  readonly status: ResultStatus;
  readonly text: string;
}

/** What an agent has done since it was last asked, in order. */
export interface Doings {
  readonly before: Prose;
  /** The calls that it made without asking. */
  readonly done: readonly (AgentResult & { readonly call: ToolCall })[];
  readonly after: Prose;
  /** The call that it now asks leave for. */
  readonly request?: ToolCall;
  /** Set if it has ended its turn. */
  readonly stop?: Stop;
}

/** What the gateway has seen. */
export interface Bill {
  /** `isTurn` marks a whole response of the agent's main model. */
  readonly requests: readonly (ModelUsage & { readonly isTurn: boolean })[];
  readonly refusals: readonly string[];
}

/** What an agent is told at the start of a step. */
export interface News {
  readonly text: string;
  /** False if an agent that is in the middle of a turn can go on without it. */
  readonly isUrgent: boolean;
}

/** An agent's process. Its methods reject with an `AgentError`, or with the `InferenceError` of its provider. */
export interface Agent {
  /** It has exited or was stopped. */
  readonly hasEnded: boolean;
  /** Since `clearBill`, with the requests that are in flight. */
  readonly bill: Bill;
  clearBill(): void;
  /** Loads the agent's own session, or starts one. `hasSystem` is false if the system text must go in a prompt. */
  open(session: string | undefined): Promise<{ session: string; hasSystem: boolean }>;
  /** Runs it until it asks leave, wants its model again or ends its turn. A request that `take` gave is rejected. */
  step(news: News, onProgress: (progress: Progress) => void): Promise<void>;
  /** Prompts an agent that was restarted, and says whether it then asks for this very call. */
  asksAgain(text: string, call: ToolCall): Promise<boolean>;
  /** Allows its request, once, and waits for the result. */
  allow(): Promise<AgentResult>;
  /** Suspends it and all that it started, until its next use. It rejects if any of those ran during `work`. */
  suspend<T>(work: () => Promise<T>): Promise<T>;
  /** True if one of those has run or ended since. While it is suspended, `hasEnded` misses the death of all but the first. */
  hasMoved(): boolean;
  take(): Doings;
  /** Resolves once none of its processes is left. It never rejects. */
  stop(): Promise<void>;
}

/** The agent itself has failed. */
export class AgentError extends Error {
  override readonly name = 'AgentError';
  /** Another start would end in the same way. */
  readonly isFinal: boolean;

  constructor(message: string, isFinal = false) {
    super(message);
    this.isFinal = isFinal;
    Object.defineProperty(this, KIND, { value: 'agentError' });
  }

  static override [Symbol.hasInstance](value: unknown): boolean {
    return hasKind(value, 'agentError');
  }
}
