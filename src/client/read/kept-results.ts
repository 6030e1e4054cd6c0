import pMap from 'p-map';
import { decodeResultMessage } from '../../messages/codecs.js';
import { callWithWork } from '../../session/calls/children.js';
import type { KeptResult } from '../../session/calls/late-results.js';
import { workReport } from '../../session/calls/reports.js';
import { wakeResult } from '../../session/calls/waits.js';
import { ownedIdPrefix } from '../../session/frozen/ids.js';
import { WAIT_TEXT } from '../../session/frozen/texts.js';
import type { ResultBody, ResultStatus } from '../../session/log/entries.js';
import { LATE_RESULT_WORKFLOW, WORK_WORKFLOW } from '../../session/protocol/names.js';
import { keyOf } from '../../session/state/receipts.js';
import { isOpen, listWorkflows, type Execution } from '../../store/executions.js';
import { decodePayload } from '../../store/payloads.js';
import { findReceipt } from '../../store/receipt-index.js';
import { askServer } from '../../store/server-calls.js';
import { refuseNewerVersion } from '../../store/versions.js';
import { entryAt } from '../../store/whole.js';
import type { Endpoint } from '../transport/address.js';
import type { Look } from './look.js';

/** The true result of a call, which came when its session had closed and could not log it. */
export interface ResultAfterClose {
  readonly tool: string;
  readonly status: ResultStatus;
  /** That of a tool has passed the result checks. That of a waited workflow or activity has not. */
  readonly text: string;
  /** In milliseconds since the epoch. */
  readonly time: number;
  /** The workflow whose history holds it. */
  readonly workflowId: string;
}

/** Finds a closed session's results that came too late for its log, oldest first. Listings lag, so the newest may be missing. */
export async function resultsAfterClose(endpoint: Endpoint, seen: Look): Promise<ResultAfterClose[]> {
  if (isOpen(seen.run)) return [];
  const runs: Execution[] = [];
  const query = `WorkflowId STARTS_WITH '${ownedIdPrefix('work', seen.log.nonce)}'`;
  for await (const run of listWorkflows(endpoint, { query })) runs.push(run);
  const read = async (run: Execution): Promise<ResultAfterClose | undefined> => {
    if (run.type === LATE_RESULT_WORKFLOW) return ofTool(endpoint, seen, run);
    return run.type === WORK_WORKFLOW && run.status.name === 'COMPLETED' ? ofWork(endpoint, seen, run) : undefined;
  };
  const found = await pMap(runs, read, { concurrency: 4 });
  return found.filter((result) => result !== undefined).sort((a, b) => a.time - b.time);
}

async function ofTool(
  endpoint: Endpoint,
  { log }: Look,
  { workflowId, runId, startTime }: Execution,
): Promise<ResultAfterClose | undefined> {
  const { client } = endpoint;
  const { events } = await askServer(endpoint, () => client.workflow.getHandle(workflowId, runId).fetchHistory());
  const payload = events?.[0]?.workflowExecutionStartedEventAttributes?.input?.payloads?.[0];
  if (!payload) return undefined;
  const kept = (await decodePayload(client, payload, {
    type: 'workflow',
    namespace: client.options.namespace,
    workflowId,
  })) as KeptResult;
  refuseNewerVersion('A late result', kept);
  const { outcome } = kept;
  const facts = {
    tool: (await entryAt(log, kept.turn, 'turn')).turn.calls[kept.call]?.name ?? '',
    time: startTime.getTime(),
    workflowId,
  };
  if (outcome.kind === 'wait') return { ...facts, status: 'failed', text: WAIT_TEXT.tooLate };
  const body =
    'value' in outcome.body ? outcome.body.value : ((await log.segments.load(outcome.body.segments)) as ResultBody);
  const message = decodeResultMessage(body.message);
  return { ...facts, status: outcome.status, text: 'content' in message ? message.content : '' };
}

async function ofWork(
  endpoint: Endpoint,
  { state, log }: Look,
  { workflowId, runId, closeTime }: Execution,
): Promise<ResultAfterClose | undefined> {
  const report = workReport.safeParse(
    await askServer(endpoint, () => endpoint.client.workflow.getHandle(workflowId, runId).result()),
  ).data;
  if (!report || report.cause === 'unknown') return undefined;
  const receipt = await findReceipt(log.segments, state, keyOf('work', report.id));
  // A session that was terminated never ended its wait.
  const unheard = receipt?.work ?? callWithWork(state, report.id);
  return (
    unheard && {
      tool: unheard.tool,
      ...wakeResult({ kind: 'activity' }, report),
      time: closeTime?.getTime() ?? 0,
      workflowId,
    }
  );
}
