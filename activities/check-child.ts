import { getClient } from '@temporalio/activity';
import { delegateResult, type ChildCheck } from '../src/session/calls/children.js';
import { replyValue, workReport } from '../src/session/calls/reports.js';
import { textBody } from '../src/session/calls/results.js';
import { DELEGATE_LOST, WORKSPACE_TEXT } from '../src/session/frozen/texts.js';
import { WORK_WORKFLOW } from '../src/session/protocol/names.js';
import { isOpen } from '../src/store/executions.js';
import { wholeReply } from '../src/store/whole.js';
import { logOf, ownLog, viewOf, type Host } from './host.js';
import { describe } from './housekeeping.js';

export interface ChildInput {
  /** The child's workflow id. */
  readonly session: string;
  /** The parent's. */
  readonly nonce: string;
  readonly callId: string;
}

/** Finds out what became of a child. It brings a delegate's whole answer into the parent's log, and counts what it spent. */
export async function checkChild(host: Host, { session, nonce, callId }: ChildInput): Promise<ChildCheck> {
  const child = await describe(session);
  if (!child) return { kind: 'lost', why: 'it was deleted or never started' };
  if (isOpen(child)) return { kind: 'open' };
  const why = `its workflow is ${child.status.name.toLowerCase().replace('_', ' ')}`;
  const result: unknown = child.status.name === 'COMPLETED' && (await getClient().workflow.getHandle(session).result());
  if (child.type === WORK_WORKFLOW) {
    const report = workReport.safeParse(result).data;
    return report ? { kind: 'worked', report } : { kind: 'lost', why };
  }

  const { origin, usage, usageByModel, workspace } = (await viewOf(child)).state;
  const reply = replyValue.safeParse(result).data;
  const shared = workspace?.owner && workspace.snapshot;
  const { status, content, snapshot } = reply
    ? delegateResult(await wholeReply(logOf(host, child, origin.nonce), reply), shared)
    : ({
        status: 'failed',
        content: DELEGATE_LOST(why) + (shared ? WORKSPACE_TEXT.rolledBack : ''),
        snapshot: undefined,
      } as const);
  const body = await ownLog(host, nonce).segments.store(textBody(callId, content), "The delegate's answer");
  return { kind: 'ended', usage, byModel: usageByModel, result: { kind: 'result', status, body, snapshot } };
}
