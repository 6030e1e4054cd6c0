import type { ComponentChildren, JSX } from 'preact';
import { useEffect, useLayoutEffect, useRef } from 'preact/hooks';
import type { Status } from '../../session/views/status.js';
import { ApiError } from '../lib/api.js';
import { relativeTime } from '../lib/format.js';
import { useTask } from '../lib/hooks.js';
import { clock } from '../lib/store.js';

export type Tone = 'plain' | 'good' | 'busy' | 'warn' | 'bad';
type Children = { children?: ComponentChildren };

export function Badge({ tone = 'plain', children }: { tone?: Tone } & Children): JSX.Element {
  return <span class={`badge ${tone}`}>{children}</span>;
}

const STATE_TONE = { idle: 'plain', running: 'busy', waiting: 'warn', blocked: 'bad', closed: 'plain' } as const;

export function StateBadge({ state }: Pick<Status, 'state'>): JSX.Element {
  return <span class={`badge state ${STATE_TONE[state]} is-${state}`}>{state}</span>;
}

export function When({ time }: { time: number }): JSX.Element {
  clock.use();
  const date = new Date(time);
  return (
    <time dateTime={date.toJSON()} title={date.toLocaleString()}>
      {relativeTime(time)}
    </time>
  );
}

export function PageHeader({
  title,
  note,
  children,
}: { title: string; note?: ComponentChildren } & Children): JSX.Element {
  useEffect(() => {
    document.title = `${title} · longloop`;
  }, [title]);
  return (
    <header class="page-header">
      <h1 title={title}>{title}</h1>
      <div class="page-note">{note}</div>
      <div class="buttons">{children}</div>
    </header>
  );
}

export function Empty({ title, children }: { title: string } & Children): JSX.Element {
  return (
    <div class="empty">
      <h2>{title}</h2>
      <p>{children}</p>
    </div>
  );
}

export function Loading(): JSX.Element {
  return (
    <p class="loading" role="status">
      Loading… <span>This is taking a while. Check that a worker is running.</span>
    </p>
  );
}

const ADVICE: Partial<Record<string, string>> = {
  no_worker: 'No worker is answering. Start one with “longloop dev” or “longloop worker”. Nothing is lost meanwhile.',
  no_server: 'Temporal cannot be reached. Check that its server runs. Nothing is lost meanwhile.',
  overloaded: 'Temporal is limiting requests. Try again in a moment. Nothing is lost meanwhile.',
  forbidden: 'Access is denied. Sign in again, or if “longloop” was restarted, open the new address that it printed.',
};

/** With `quiet`, it leaves a lost connection to the banner that every view has. */
export function Problem({ error, quiet }: { error?: Error; quiet?: boolean }): JSX.Element | null {
  const code = error instanceof ApiError ? error.code : '';
  if (!error || (quiet && code === 'offline')) return null;
  return (
    <div class="notice bad" role="alert">
      {ADVICE[code] && <strong>{ADVICE[code]}</strong>}
      <p>{error.message}</p>
    </div>
  );
}

export function Field({ label, hint, children }: { label: string; hint?: string } & Children): JSX.Element {
  return (
    <label class="field">
      <span>
        {label} {hint && <small>{hint}</small>}
      </span>
      {children}
    </label>
  );
}

export type Values = (name: string) => string;

interface FormProps extends Children {
  readonly submit: string;
  readonly tone?: 'primary' | 'danger';
  readonly onSubmit: (values: Values) => Promise<unknown>;
  readonly onCancel?: () => void;
}

/** A form that keeps what was typed when its command fails. One that can be cancelled takes the focus when it opens. */
export function Form({ submit, tone = 'primary', onSubmit, onCancel, children }: FormProps): JSX.Element {
  const task = useTask();
  const form = useRef<HTMLFormElement>(null);
  useLayoutEffect(() => {
    if (onCancel) form.current?.querySelector<HTMLElement>('input, textarea')?.focus();
  }, []);
  return (
    <form
      ref={form}
      class="form"
      onKeyDown={({ key }) => key === 'Escape' && onCancel?.()}
      onSubmit={(event) => {
        event.preventDefault();
        const data = new FormData(event.currentTarget);
        task.run(() => onSubmit((name) => (data.get(name) as string | null) ?? ''));
      }}
    >
      {children}
      <Problem error={task.error} />
      <div class="buttons">
        <button class={tone} aria-busy={task.isBusy}>
          {submit}
        </button>
        {onCancel && (
          <button type="button" onClick={onCancel}>
            Cancel
          </button>
        )}
      </div>
    </form>
  );
}

export function FormDialog({ title, ...form }: FormProps & { title: string; onCancel: () => void }): JSX.Element {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => dialog.current?.showModal(), []);
  // Closing the element, and not just removing it, gives the focus back to the button that opened it.
  const close = (): void => dialog.current?.close();
  return (
    <dialog ref={dialog} aria-label={title} onClose={form.onCancel}>
      <h2>{title}</h2>
      <Form {...form} onCancel={close} onSubmit={(values) => form.onSubmit(values).then(close)} />
    </dialog>
  );
}
