import { activityInfo } from '@temporalio/activity';
import { decodeResultMessage } from '../src/messages/codecs.js';
import type { RunOutcome } from '../src/session/protocol/outcomes.js';
import { spanOwner, type Host } from './host.js';
import { spanText } from './span-attributes.js';
import { failSpan, inSpan, type SpanOwner } from './spans.js';
import type { CallInput, OpenedCall } from './tools.js';

/** A delegate's spans end before its parent's checks see its answer, so they hold no text that those might take out. */
export function tracesContent({ traceContent, build }: Host, { origin }: SpanOwner): boolean {
  return traceContent && !(origin.parent && build.isBelowChecks('result', origin.loop));
}

/** Records one attempt at a call. Its result is read from the outcome, so a span holds nothing that a check took out. */
export async function inToolSpan(
  host: Host,
  input: CallInput,
  { call }: OpenedCall,
  run: () => Promise<RunOutcome>,
): Promise<RunOutcome> {
  const owner = await spanOwner(host, input);
  const hasContent = tracesContent(host, owner);
  return inSpan(owner, 'execute_tool', call.name, async (span) => {
    span.setAttributes({
      'gen_ai.tool.name': call.name,
      'gen_ai.tool.call.id': call.id,
      'gen_ai.tool.type': 'function',
      'gen_ai.tool.call.arguments': hasContent ? spanText(call.arguments) : undefined,
      'longloop.attempt': activityInfo().attempt,
      'longloop.wake': input.wake?.count,
    });
    const outcome = await run().catch((error: unknown) => {
      failSpan(span, 'failed');
      throw error;
    });
    const status = outcome.kind === 'result' ? outcome.status : outcome.kind === 'screened' ? 'asked' : outcome.kind;
    span.setAttribute('longloop.outcome', status);
    if (['failed', 'unknown', 'not_run'].includes(status)) failSpan(span, status);
    if (hasContent && outcome.kind === 'result' && 'value' in outcome.body) {
      const message = decodeResultMessage(outcome.body.value.message);
      if ('content' in message) span.setAttribute('gen_ai.tool.call.result', spanText(message.content));
    }
    return outcome;
  });
}
