import type { Guard } from '../src/session/protocol/activity-inputs.js';
import type { Drifted } from '../src/session/protocol/outcomes.js';
import { drifted, ownRun, pinnedOffer, type Host } from './host.js';

/** Offers this worker as the session's home, if it has the pinned loop. A worker that is stopping names no queue. */
export async function findHome(host: Host, guard: Guard): Promise<{ kind: 'found'; queue?: string } | Drifted> {
  if (!(await pinnedOffer(host, guard))) return drifted(host, guard);
  return { kind: 'found', queue: host.home.offerTo(ownRun().workflowId) };
}

export type Offering<Work> = Work extends (input: infer Input) => Promise<infer Output>
  ? (input: Input & { readonly wantsHome?: true }) => Promise<Output & { readonly home?: string }>
  : never;

/** Has the worker that answers a model call offer itself too, if the session wants a home. */
export function offeringHome<Input, Output extends object>(
  host: Host,
  work: (input: Input) => Promise<Output>,
): Offering<(input: Input) => Promise<Output>> {
  return async (input) => {
    const output = await work(input);
    return input.wantsHome ? { ...output, home: host.home.offerTo(ownRun().workflowId) } : output;
  };
}

/** The session has left this worker, so its instance goes. */
export function leaveHome(host: Host, stay: { readonly nonce: string; readonly id: string }): Promise<void> {
  host.home.dispose(stay.id);
  return Promise.resolve();
}
