import type { JSX } from 'preact';
import { useRef } from 'preact/hooks';
import type { Pending } from '../../session/log/entries.js';
import { pretty } from '../lib/format.js';
import { useTask } from '../lib/hooks.js';
import { kept } from '../lib/store.js';
import { Field, Form, Problem } from './basics.js';
import { escapeHidden, Exact } from './exact.js';
import { SteadyButton } from './steady-button.js';

/** Sends a verb about the request. One that `startsWork` is held back if a message has come that was not shown. */
export type Respond = (verb: string, body: object, options?: { startsWork?: boolean }) => Promise<void>;

interface Props {
  readonly pending: Pending;
  readonly respond: Respond;
  /** A part of what is asked about is not on the card yet, so it cannot be approved. */
  readonly isUnseen: boolean;
}

const STARTS_WORK = { startsWork: true };

interface Forms<Name> {
  readonly open?: Name;
  /** The props of the open form. */
  readonly props: { draft: string; onCancel: () => void };
  /** Makes the button that opens a form. It gets the focus back when that form is cancelled. */
  readonly opener: (name: Name, label: string) => JSX.Element;
}

/** A request has one form open at most, and that stays open while the user is on another view. */
function useForms<Name extends string>({ id }: Pending): Forms<Name> {
  const store = kept<Name | undefined>(`form ${id}`, undefined);
  const open = store.use();
  const cancelled = useRef<Name>();
  const onCancel = (): void => {
    cancelled.current = open;
    store.set(undefined);
  };
  const opener = (name: Name, label: string): JSX.Element => (
    <button
      ref={(button) => {
        if (!button || cancelled.current !== name) return;
        cancelled.current = undefined;
        button.focus();
      }}
      onClick={() => {
        store.set(name);
      }}
    >
      {label}
    </button>
  );
  return { open, props: { draft: `${id} ${open ?? ''}`, onCancel }, opener };
}

/** Buttons that each send a command at once, beside those given as children. */
function Choices(props: {
  choices: [JSX.Element | string, () => Promise<void>][];
  tone?: string;
  isOff?: boolean;
  children?: JSX.Element[];
}): JSX.Element {
  const task = useTask();
  return (
    <>
      <Problem error={task.error} />
      <div class="buttons">
        {props.choices.map(([label, work]) => (
          <SteadyButton
            disabled={props.isOff}
            class={props.tone}
            aria-busy={task.isBusy}
            onClick={() => {
              task.run(work);
            }}
          >
            {label}
          </SteadyButton>
        ))}
        {props.children}
      </div>
    </>
  );
}

function Approval({ pending, respond, isUnseen }: Props): JSX.Element {
  const { open, props, opener } = useForms<'edit' | 'deny'>(pending);
  if (open === 'edit') {
    const text = escapeHidden(pretty(pending.arguments));
    return (
      <Form
        submit="Approve with edits"
        isOff={isUnseen}
        {...props}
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
  if (open === 'deny') {
    return (
      <Form
        submit="Deny"
        tone="danger"
        {...props}
        onSubmit={(value) => respond('decide', { approved: false, reason: value('reason') || undefined })}
      >
        <Field label="Reason" hint="The agent reads it">
          <input name="reason" autocomplete="off" />
        </Field>
      </Form>
    );
  }
  return (
    <Choices
      tone="primary"
      isOff={isUnseen}
      choices={[['Approve', () => respond('decide', { approved: true }, STARTS_WORK)]]}
    >
      {opener('edit', 'Edit…')}
      {opener('deny', 'Deny…')}
    </Choices>
  );
}

function Question({ pending: { id, choices }, respond }: Props): JSX.Element {
  const answer = (text: string): Promise<void> => respond('answer', { answer: text }, STARTS_WORK);
  if (choices) return <Choices choices={choices.map((choice) => [<Exact text={choice} />, () => answer(choice)])} />;
  return (
    <Form submit="Answer" draft={id} onSubmit={(value) => answer(value('answer'))}>
      <Field label="Your answer">
        <textarea name="answer" rows={2} required />
      </Field>
    </Form>
  );
}

function UnknownOutcome({ pending, respond }: Props): JSX.Element {
  const { open, props, opener } = useForms<'succeeded' | 'failed' | 'rerun'>(pending);
  if (open === 'rerun') {
    return (
      <Form
        submit="Run it again"
        tone="danger"
        {...props}
        onSubmit={() => respond('settle', { rerun: true }, STARTS_WORK)}
      >
        <p>
          It runs with the same idempotency key. If the first attempt worked and the key is ignored, it happens twice.
        </p>
      </Form>
    );
  }
  if (open) {
    return (
      <Form
        submit={`Record that it ${open}`}
        {...props}
        onSubmit={(value) => respond('settle', { result: value('result'), failed: open === 'failed' })}
      >
        <Field label="What happened" hint="The agent reads it as the call's result">
          <textarea name="result" rows={2} required />
        </Field>
      </Form>
    );
  }
  return (
    <div class="buttons">
      {opener('succeeded', 'It succeeded…')}
      {opener('failed', 'It failed…')}
      {opener('rerun', 'Run again…')}
    </div>
  );
}

/** For each kind of request: its name, the action that ends it, and the controls for that. */
export const KINDS = {
  approval: { name: 'Approval', tone: 'warn', action: 'decide', Responses: Approval },
  question: { name: 'Question', tone: 'busy', action: 'answer', Responses: Question },
  unknown_outcome: { name: 'Unknown outcome', tone: 'bad', action: 'settle', Responses: UnknownOutcome },
} as const;
