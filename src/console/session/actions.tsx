import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { Details } from '../../http/operator-routes.js';
import type { Action } from '../../http/options.js';
import { command } from '../lib/api.js';
import { randomId } from '../lib/format.js';
import { useTask } from '../lib/hooks.js';
import { sessionHref } from '../lib/route.js';
import { kept } from '../lib/store.js';
import { Field, FormDialog, Problem } from '../ui/basics.js';
import { SteadyButton } from '../ui/steady-button.js';

export interface Controls {
  readonly may: (action: Action) => boolean;
  /** Makes a click handler that sends a command to the session. */
  readonly act: (verb: Action, body?: object) => () => void;
}

interface Props {
  readonly id: string;
  readonly details: Details;
}

export function Actions({ id, details: { state, exchange, lastReply }, may, act }: Props & Controls): JSX.Element {
  const [dialog, setDialog] = useState<'fork' | 'close'>();
  const show = (name?: typeof dialog) => () => {
    setDialog(name);
  };
  async function fork(copy: string, at: string): Promise<void> {
    await command(id, 'fork', { id: copy, at: at === '' ? undefined : Number(at) });
    location.hash = sessionHref(copy);
  }
  const canResume = state === 'blocked' || (state === 'idle' && lastReply?.outcome === 'failed');
  return (
    <>
      {canResume && may('resume') && <SteadyButton onClick={act('resume')}>Resume</SteadyButton>}
      {exchange !== undefined && state !== 'closed' && may('interrupt') && (
        <SteadyButton key={exchange} onClick={act('interrupt', { id: exchange })}>
          Interrupt
        </SteadyButton>
      )}
      {may('fork') && <button onClick={show('fork')}>Fork…</button>}
      {state !== 'closed' && may('close') && <button onClick={show('close')}>Close…</button>}
      {dialog === 'fork' && (
        <FormDialog
          title="Fork this session"
          submit="Fork"
          onCancel={show()}
          onSubmit={(value) => fork(value('id').trim(), value('at'))}
        >
          <p>The copy has the conversation, context and state, and starts idle. This session is not changed.</p>
          <Field label="Id of the copy">
            <input name="id" defaultValue={`${id}-fork`} required autocomplete="off" />
          </Field>
          <Field label="Entries to keep" hint="Empty keeps all">
            <input name="at" type="number" min={0} />
          </Field>
        </FormDialog>
      )}
      {dialog === 'close' && (
        <FormDialog
          title="Close this session"
          submit="Close for good"
          tone="danger"
          onCancel={show()}
          onSubmit={(value) => command(id, 'close', { reason: value('reason') || undefined })}
        >
          <p>Its work and its waits end, and it takes no more messages. It can still be read and forked.</p>
          <Field label="Reason" hint="Optional">
            <input name="reason" autocomplete="off" />
          </Field>
        </FormDialog>
      )}
    </>
  );
}

export function Composer({ id, details }: Props): JSX.Element {
  const draft = kept(`message ${id}`, '');
  const task = useTask();
  /** A text that is sent again after a failure keeps its id, so that it is never doubled. */
  const last = kept(`sent ${id}`, { id: '', text: '' });
  const isBusy = details.exchange !== undefined;

  const send = (whenBusy: 'queue' | 'steer') => () => {
    const text = draft.value;
    if (text.trim() === '') return;
    task.run(async () => {
      if (last.value.text !== text) last.set({ id: randomId(), text });
      await command(id, 'messages', { ...last.value, whenBusy });
      last.set({ id: '', text: '' });
      if (draft.value === text) draft.set('');
    });
  };
  return (
    <div class="composer">
      <Problem error={task.error} />
      <div class="composer-box">
        <textarea
          aria-label="Message"
          placeholder="Write a message…"
          rows={1}
          value={draft.use()}
          onInput={({ currentTarget }) => {
            draft.set(currentTarget.value);
          }}
          onKeyDown={(event) => {
            if (event.key !== 'Enter' || event.shiftKey || event.isComposing) return;
            event.preventDefault();
            send('queue')();
          }}
        />
        {isBusy && (
          <SteadyButton title="Join the running exchange at its next step" onClick={send('steer')}>
            Steer
          </SteadyButton>
        )}
        <button class="primary" aria-busy={task.isBusy} onClick={send('queue')}>
          {isBusy ? 'Queue' : 'Send'}
        </button>
      </div>
    </div>
  );
}
