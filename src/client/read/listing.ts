import type { Usage } from '../../messages/values.js';
import type { Pending, Reply } from '../../session/log/entries.js';
import { contextDigest } from '../../session/frozen/ids.js';
import { parseStart } from '../../session/protocol/start-input.js';
import { contextMark, type Memo } from '../../session/views/memo.js';
import { SESSION_WORKFLOW } from '../../session/protocol/names.js';
import { formsOfLabel, SEARCH_ATTRIBUTES, searchValue } from '../../session/views/search-attributes.js';
import type { LastReply, Status } from '../../session/views/status.js';
import { isOpen, listWorkflows, memoIn, type Execution } from '../../store/executions.js';
import type { Endpoint } from '../transport/address.js';
import { hasCode } from '../transport/failures.js';
import { originOf } from './look.js';

/** What a listing shows of a session. Times are in milliseconds since the epoch. */
export interface SessionSummary {
  readonly id: string;
  readonly loop: string;
  readonly state: Status['state'];
  /** The pinned restore fingerprint. */
  readonly fingerprint: string;
  /** The names of the tools whose calls wait for a person. */
  readonly pending: readonly string[];
  /** The session that started it, if it is a delegate. */
  readonly parent?: string;
  readonly labels: readonly string[];
  readonly startedAt: number;
  /** This and the fields below are absent or empty until a session of 0.1.0 has done something on a newer worker. */
  readonly activeAt?: number;
  readonly lastReply?: LastReply;
  readonly usage?: Usage;
  readonly usageByModel?: Status['usageByModel'];
  /** Since when its exchange has been waiting out an outage. */
  readonly pausedSince?: number;
  /** It was terminated before it could close, so its usage here may be behind that of its status. */
  readonly terminated?: true;
  /** The first 16 requests that wait for a person, and since when. */
  readonly requests: readonly Pick<Pending, 'id' | 'tool' | 'kind' | 'since'>[];
}

export interface ListOptions {
  readonly loop?: string;
  /** `open` is any state but `closed`. Default: all. */
  readonly state?: Status['state'] | 'open';
  /** Only the sessions that were started with this context. */
  readonly context?: unknown;
  /** Only the sessions that have all of these. */
  readonly labels?: readonly string[];
  /** Only the sessions whose last reply had this outcome. */
  readonly lastOutcome?: Reply['outcome'];
}

/** A session's memo, corrected by what the server knows. */
export type Listed = Memo &
  Pick<SessionSummary, 'terminated'> & { readonly id: string; readonly runId: string; readonly startedAt: number };

/** Older servers refuse a query that names the status `Paused`, so we ask for the open ones by their close time. */
const OPEN = 'CloseTime IS NULL';
const CLOSED = "CloseTime IS NOT NULL AND ExecutionStatus != 'ContinuedAsNew'";

/** Lists the sessions of the endpoint's task queue that match. Open sessions come first. */
export async function* listSessions(endpoint: Endpoint, options: ListOptions): AsyncGenerator<Listed> {
  const conditions = options.state === undefined || options.state === 'closed' ? [OPEN, CLOSED] : [OPEN];
  const filter = endpoint.searchAttributes ? attributeFilter(options) : '';
  const seen = new Set<string>();
  const wanted =
    options.context === undefined
      ? undefined
      : contextDigest(parseStart({ loop: '-', context: options.context }).context);
  for (const condition of conditions) {
    const query = `WorkflowType = '${SESSION_WORKFLOW}' AND ${condition}${filter}`;
    for await (const workflow of listWorkflows(endpoint, { query, taskQueue: endpoint.taskQueue })) {
      const session = seen.has(workflow.workflowId) ? undefined : listed(workflow);
      if (!session) continue;
      seen.add(session.id);
      if (matches(session, options) && (wanted === undefined || (await hasContext(endpoint, session, wanted))))
        yield session;
    }
  }
}

export function summaryOf(session: Listed): SessionSummary {
  const { id, loop, state, fingerprint, pending, parent, startedAt, activeAt, lastReply, usage } = session;
  const { labels = [], usageByModel, pausedSince, terminated } = session;
  const requests = (session.requests ?? []) as SessionSummary['requests'];
  return {
    ...{ id, loop, state, fingerprint, pending, labels, startedAt, requests },
    ...(parent !== undefined && { parent }),
    ...(activeAt !== undefined && { activeAt }),
    ...(lastReply && { lastReply }),
    ...(usage && { usage }),
    ...(usageByModel && { usageByModel }),
    ...(pausedSince !== undefined && { pausedSince }),
    ...(terminated && { terminated }),
  };
}

/** Undefined if no worker has seen the workflow, or if it was refused at its start. */
function listed(workflow: Execution): Listed | undefined {
  const memo = memoIn(workflow);
  if (!memo || (!isOpen(workflow) && memo.fingerprint === '')) return undefined;
  const session = {
    ...memo,
    id: workflow.workflowId,
    runId: workflow.runId,
    startedAt: memo.startedAt ?? workflow.startTime.getTime(),
  };
  // A terminated workflow never gets to say that it is closed.
  return isOpen(workflow)
    ? session
    : {
        ...session,
        state: 'closed',
        pending: [],
        requests: [],
        pausedSince: undefined,
        ...(memo.state !== 'closed' && { terminated: true }),
      };
}

/** A session that has been idle since 0.2.0 has no mark in its memo, so its start is read. */
async function hasContext(endpoint: Endpoint, { id, runId, nonce, context }: Listed, digest: string): Promise<boolean> {
  if (context !== undefined) return context === contextMark(nonce, digest);
  try {
    return contextDigest((await originOf({ endpoint, id }, runId)).context) === digest;
  } catch (error) {
    if (hasCode(error, 'not_found')) return false;
    throw error;
  }
}

function matches(session: Listed, { loop, state, labels = [], lastOutcome }: ListOptions): boolean {
  return (
    (loop === undefined || session.loop === loop) &&
    (state === undefined || (state === 'open' ? session.state !== 'closed' : session.state === state)) &&
    labels.every((label) => session.labels?.includes(label)) &&
    (lastOutcome === undefined || session.lastReply?.outcome === lastOutcome)
  );
}

/**
 * Narrows a query by search attributes. A session that has been idle since they were turned on has none, so the server
 * returns those too, and `matches` decides by the memo.
 */
function attributeFilter({ loop, state, labels = [], lastOutcome }: ListOptions): string {
  const terms = [
    ...equals('loop', loop),
    ...equals('state', state === 'open' || state === 'closed' ? undefined : state),
    ...equals('lastOutcome', lastOutcome),
    ...labels.map(hasLabel),
  ];
  return terms.length === 0 ? '' : ` AND ((${terms.join(' AND ')}) OR ${SEARCH_ATTRIBUTES.loop.name} IS NULL)`;
}

function hasLabel(label: string): string {
  const terms = formsOfLabel(label).map((value) => `${SEARCH_ATTRIBUTES.labels.name} = '${value}'`);
  return `(${terms.join(' OR ')})`;
}

function equals(attribute: keyof typeof SEARCH_ATTRIBUTES, value: string | undefined): string[] {
  return value === undefined ? [] : [`${SEARCH_ATTRIBUTES[attribute].name} = '${searchValue(value)}'`];
}
