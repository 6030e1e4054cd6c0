import type { Info } from '@temporalio/activity';
import type { DeliverInput } from '../../activities/deliver.js';
import type { Activities } from '../../activities/index.js';
import type { RunInput } from '../../activities/tools.js';
import { callKey, ownedIdPrefix } from '../session/frozen/ids.js';
import type { InferOutcome } from '../session/protocol/outcomes.js';
import { present } from '../session/present.js';

interface Seen {
  readonly name: string;
  readonly isDelegate: boolean;
  turns: number;
  /** Each turn's number and the tools that it calls, by the turn's key. A call in the background outlives its turn. */
  readonly calls: Map<string, { readonly turn: number; readonly tools: readonly string[] }>;
}

/**
 * Names the activities of one run so that another run of the scenario gives the same names, in whatever order parallel
 * calls and delegates come. Offsets, keys and delegates' ids all differ between runs, so a name holds none of them.
 */
export class ActivityNames {
  readonly #sessions = new Map<string, Seen>();
  readonly #counts = new Map<string, number>();

  /** The sessions that have had a named activity. */
  get sessions(): { readonly id: string; readonly isDelegate: boolean }[] {
    return Array.from(this.#sessions, ([id, { isDelegate }]) => ({ id, isDelegate }));
  }

  /** Undefined for a retry, and for housekeeping, which runs by the clock and calls no model or tool. */
  started(info: Info, input: unknown): string | undefined {
    const name = this.#describe(info, input);
    if (name === undefined || ((input as Partial<RunInput>).home ?? info).attempt > 1) return undefined;
    const count = (this.#counts.get(name) ?? 0) + 1;
    this.#counts.set(name, count);
    return count === 1 ? name : `${name} #${count}`;
  }

  /** Takes note of a result that goes to the server. */
  finished(info: Info, output: unknown): void {
    const outcome = output as InferOutcome;
    if (info.activityType !== 'infer' || outcome.kind !== 'turn') return;
    const session = this.#session(info);
    session.turns += 1;
    session.calls.set(outcome.turn.key ?? '', {
      turn: session.turns,
      tools: outcome.turn.calls.map(({ name }) => name),
    });
  }

  #describe(info: Info, input: unknown): string | undefined {
    const type = info.activityType as keyof Activities;
    switch (type) {
      case 'restore':
      case 'setUp':
      case 'compact':
        return `${this.#session(info).name}: ${type}`;
      case 'infer': {
        const { name, turns } = this.#session(info);
        return `${name}: model turn ${turns + 1}`;
      }
      case 'screenCall':
      case 'runTool':
      case 'checkResult':
      case 'waitResult':
      case 'readTask':
        return this.#describeCall(type, this.#session(info), input as RunInput);
      case 'deliver': {
        // After a session has ended, another workflow makes its deliveries.
        const { delivery, run } = input as DeliverInput;
        return `${this.#session(info, run?.workflowId).name}: ${delivery.request ? 'onRequest' : 'onReply'}`;
      }
      case 'findHome':
      case 'leaveHome':
      case 'probe':
      case 'misfitOf':
      case 'seal':
      case 'keepSegments':
      case 'decideInDelegate':
      case 'sealReceipts':
      case 'findReceipts':
      case 'attend':
      case 'publish':
      case 'checkChild':
      case 'checkDelegate':
      case 'isOwnerGone':
        return undefined;
    }
  }

  #describeCall(type: keyof Activities, session: Seen, { nonce, key, call, wake }: RunInput): string {
    const { turn = 0, tools = [] } = session.calls.get(key) ?? {};
    const subject = `${tools[call] ?? 'a tool'} (turn ${turn}, call ${call + 1})`;
    if (type === 'runTool' && wake) return `${session.name}: wake ${wake.count} of ${subject}`;
    if (type === 'runTool') return `${session.name}: ${subject}`;
    if (type === 'checkResult') return `${session.name}: result checks of ${subject}`;
    if (type === 'waitResult') return `${session.name}: end of wait ${wake?.count ?? 1} of ${subject}`;
    if (type === 'screenCall') return `${session.name}: approval check of ${subject}`;
    const delegate = ownedIdPrefix('delegate', nonce) + callKey({ key }, call);
    this.#sessions.set(delegate, {
      name: `${session.name} > ${subject}`,
      isDelegate: true,
      turns: 0,
      calls: new Map(),
    });
    return `${session.name}: handing over to ${subject}`;
  }

  #session(info: Info, id = present(info.workflowExecution, 'workflow').workflowId): Seen {
    const session: Seen = this.#sessions.get(id) ?? { name: id, isDelegate: false, turns: 0, calls: new Map() };
    this.#sessions.set(id, session);
    return session;
  }
}
