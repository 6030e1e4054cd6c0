import { ApplicationFailure, getClient } from '@temporalio/activity';
import { WorkflowUpdateFailedError } from '@temporalio/client';
import type { Envelope } from '../src/session/protocol/inputs.js';
import type { Failed } from '../src/session/protocol/outcomes.js';

export interface DelegateDecision {
  readonly nonce: string;
  readonly delegate: string;
  /** The input of `decide`, and the envelope that the parent got with it. */
  readonly edit: unknown;
  readonly envelope: Envelope;
}

/** Passes an approval with edits on to the delegate whose call it is, and brings back its refusal, if any. */
export async function decideInDelegate({
  delegate,
  edit,
  envelope,
}: DelegateDecision): Promise<{ kind: 'decided' } | Failed> {
  try {
    await getClient()
      .workflow.getHandle(delegate)
      .executeUpdate('decide', { args: [edit, { expiresAt: envelope.expiresAt }] });
    return { kind: 'decided' };
  } catch (error) {
    const cause = error instanceof WorkflowUpdateFailedError ? error.cause : undefined;
    if (!(cause instanceof ApplicationFailure)) throw error;
    return { kind: 'failed', error: { code: cause.type ?? 'internal', message: cause.message } };
  }
}
