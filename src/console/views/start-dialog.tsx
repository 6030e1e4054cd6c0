import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { command, readDetails, unless } from '../lib/api.js';
import { randomId } from '../lib/format.js';
import { sessionHref } from '../lib/route.js';
import { Field, FormDialog, type Values } from '../ui/basics.js';

export function newSessionId(): string {
  return `session-${randomId().slice(0, 8)}`;
}

function contextOf(text: string): unknown {
  try {
    return text.trim() === '' ? undefined : JSON.parse(text);
  } catch (error) {
    throw new Error(`The context is not JSON: ${(error as Error).message}`, { cause: error });
  }
}

async function start(value: Values): Promise<void> {
  const id = value('id').trim();
  const labels = value('labels')
    .split(',')
    .map((label) => label.trim())
    .filter(Boolean);
  const context = contextOf(value('context'));
  // A start of an open session succeeds and changes nothing, so we look first.
  const known = await readDetails(id).catch(unless(['not_found']));
  // A start that was refused leaves a closed session with no pin, whose id is free.
  const isTaken = known && (known.state !== 'closed' || known.fingerprints.restore !== '');
  if (isTaken) throw new Error(`A session “${id}” exists already, so none was started. Choose another id.`);
  await command(id, 'start', { loop: value('loop').trim(), context, labels: labels.length > 0 ? labels : undefined });
  location.hash = sessionHref(id);
}

export function StartDialog({ loop, onClose }: { loop?: string; onClose: () => void }): JSX.Element {
  const [id] = useState(newSessionId);
  return (
    <FormDialog title="New session" submit="Start" onSubmit={start} onCancel={onClose}>
      <Field label="Loop">
        <input name="loop" defaultValue={loop} list="loops" required autocomplete="off" />
      </Field>
      <Field label="Session id">
        <input name="id" defaultValue={id} required autocomplete="off" />
      </Field>
      <Field label="Context" hint="JSON, if the loop takes one">
        <textarea name="context" class="mono" rows={4} spellcheck={false} />
      </Field>
      <Field label="Labels" hint="Separated by commas">
        <input name="labels" autocomplete="off" />
      </Field>
    </FormDialog>
  );
}
