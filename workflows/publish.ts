import { setCurrentDetails, upsertSearchAttributes, workflowInfo } from '@temporalio/workflow';
import { detailsOf } from '../src/session/views/details.js';
import { MEMO_KEY, memoOf, memoTrigger, type Memo } from '../src/session/views/memo.js';
import { labelValues, SEARCH_ATTRIBUTES, searchValue } from '../src/session/views/search-attributes.js';
import type { Run } from './run.js';

/** Makes the function that ends a workflow task. It shows the state to readers, listings and Temporal's web UI, where that has changed. */
export function publisher(run: Run): () => void {
  const { state } = run;
  let written = memoTrigger(workflowInfo().memo?.[MEMO_KEY] as Memo | undefined);
  return () => {
    setCurrentDetails(detailsOf(state));
    const memo = memoOf(state);
    const trigger = memoTrigger(memo);
    run.journal.flush(trigger === written ? undefined : { [MEMO_KEY]: memo });
    written = trigger;
    if (state.settings?.searchAttributes) publishSearchAttributes(memo);
  };
}

function publishSearchAttributes({ loop, state, lastReply, labels = [] }: Memo): void {
  const wanted = [
    { key: SEARCH_ATTRIBUTES.loop, value: searchValue(loop) },
    { key: SEARCH_ATTRIBUTES.state, value: state },
    ...(lastReply ? [{ key: SEARCH_ATTRIBUTES.lastOutcome, value: lastReply.outcome }] : []),
    ...(labels.length > 0 ? [{ key: SEARCH_ATTRIBUTES.labels, value: labelValues(labels) }] : []),
  ];
  const { typedSearchAttributes: current } = workflowInfo();
  const changed = wanted.filter(({ key, value }) => JSON.stringify(current.get(key)) !== JSON.stringify(value));
  if (changed.length > 0) upsertSearchAttributes(changed);
}
