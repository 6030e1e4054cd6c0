import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { Pending } from '../../session/log/entries.js';
import { pretty } from '../lib/format.js';
import { useTask } from '../lib/hooks.js';
import { Field, Form, Problem } from './basics.js';
import { escapeHidden, Exact } from './exact.js';

/** Sends a verb about the request. One that `startsWork` is held back if a message has come that was not shown. */
export type Respond = (verb: string, body: object, options?: { startsWork?: boolean }) => Promise<void>;

interface Props {
  readonly pending: Pending;
  readonly respond: Respond;
}

const STARTS_WORK = { startsWork: true };

/** Gives the open form's name, and makes the handlers that open one, or with no name close it. */
function useForms<Name>(): [Name | undefined, (name?: Name) => () => void] {
  const [open, setOpen] = useState<Name>();
  return [
    open,
    (name) => () => {
      setOpen(name);
    },
  ];
}

/** Buttons that each send a command at once, beside those given as children. */
function Choices(props: {
  choices: [JSX.Element | string, () => Promise<void>][];
  tone?: string;
  children?: JSX.Element[];
}): JSX.Element {
  const task = useTask();
  return (
    <>
      <Problem error={task.error} />
      <div class="buttons">
        {props.choices.map(([label, work]) => (
          <button
            class={props.tone}
            aria-busy={task.isBusy}
            onClick={() => {
              task.run(work);
            }}
          >
            {label}
          </button>
        ))}
        {props.children}
      </div>
    </>
  );
}

function Approval({ pending, respond }: Props): JSX.Element {
  const [form, show] = useForms<'edit' | 'deny'>();
  if (form === 'edit') {
    const text = escapeHidden(pretty(pending.arguments));
    return (
      <Form
        submit="Approve with edits"
        onCancel={show()}
        onSubmit={(value) => respond('decide', { approved: true, arguments: value('arguments') }, STARTS_WORK)}
      >
        <Field label="Arguments" hint="JSON, which the tool's schema checks">
          <textarea
            name="arguments"
            class="mono"
            rows={Math.min(text.split('\n').length + 1, 16)}
            spellcheck={false}
            defaultValue={text}
          />
        </Field>
      </Form>
    );
  }
  if (form === 'deny') {
    return (
      <Form
        submit="Deny"
        tone="danger"
        onCancel={show()}
        onSubmit={(value) => respond('decide', { approved: false, reason: value('reason') || undefined })}
      >
        <Field label="Reason" hint="The agent reads it">
          <input name="reason" autocomplete="off" />
        </Field>
      </Form>
    );
  }
  return (
    <Choices tone="primary" choices={[['Approve', () => respond('decide', { approved: true }, STARTS_WORK)]]}>
      <button onClick={show('edit')}>Edit…</button>
      <button onClick={show('deny')}>Deny…</button>
    </Choices>
  );
}

function Question({ pending: { choices }, respond }: Props): JSX.Element {
  const answer = (text: string): Promise<void> => respond('answer', { answer: text }, STARTS_WORK);
  if (choices) return <Choices choices={choices.map((choice) => [<Exact text={choice} />, () => answer(choice)])} />;
  return (
    <Form submit="Answer" onSubmit={(value) => answer(value('answer'))}>
      <Field label="Your answer">
        <textarea name="answer" rows={2} required />
      </Field>
    </Form>
  );
}

function UnknownOutcome({ respond }: Props): JSX.Element {
  const [form, show] = useForms<'succeeded' | 'failed' | 'rerun'>();
  if (form === 'rerun') {
    return (
      <Form
        submit="Run it again"
        tone="danger"
        onCancel={show()}
        onSubmit={() => respond('settle', { rerun: true }, STARTS_WORK)}
      >
        <p>
          It runs with the same idempotency key. If the first attempt worked and the key is ignored, it happens twice.
        </p>
      </Form>
    );
  }
  if (form) {
    return (
      <Form
        submit={`Record that it ${form}`}
        onCancel={show()}
        onSubmit={(value) => respond('settle', { result: value('result'), failed: form === 'failed' })}
      >
        <Field label="What happened" hint="The agent reads it as the call's result">
          <textarea name="result" rows={2} required />
        </Field>
      </Form>
    );
  }
  return (
    <div class="buttons">
      <button onClick={show('succeeded')}>It succeeded…</button>
      <button onClick={show('failed')}>It failed…</button>
      <button onClick={show('rerun')}>Run again…</button>
    </div>
  );
}

export const RESPONSES = { approval: Approval, question: Question, unknown_outcome: UnknownOutcome };
