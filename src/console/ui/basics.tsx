import type { ComponentChildren, JSX } from 'preact';
import { useEffect, useLayoutEffect, useMemo, useRef } from 'preact/hooks';
import { SessionError } from '../../browser/api.js';
import type { Status } from '../../session/views/status.js';
import { relativeTime } from '../lib/format.js';
import { useTask } from '../lib/hooks.js';
import { hasPassed, heard } from '../lib/outages.js';
import { clock, kept } from '../lib/store.js';
import { SteadyButton } from './steady-button.js';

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
      Loading… <span>This is taking a while.</span>
    </p>
  );
}

const ADVICE: Partial<Record<string, string>> = {
  no_worker: 'No worker is answering. Start one with “longloop dev” or “longloop worker”. Nothing is lost meanwhile.',
  no_server: 'Temporal cannot be reached. Check that its server runs. Nothing is lost meanwhile.',
  overloaded: 'Temporal is limiting requests. Try again in a moment. Nothing is lost meanwhile.',
  signed_out: 'Your sign-in has ended. Sign in again in another tab, and this page goes on.',
  forbidden: 'Access is denied. Sign in again, or if “longloop” was restarted, open the new address that it printed.',
};

/** `quiet` is for a read that is tried again by itself. It leaves a lost connection to the banner that every view has. */
export function Problem({ error, quiet }: { error?: Error; quiet?: boolean }): JSX.Element | null {
  const { code = '', mayApply = false } = error instanceof SessionError ? error : {};
  const time = useMemo(Date.now, [error]);
  const lastHeard = heard.use();
  if (!error || (quiet && code === 'offline')) return null;
  if (!quiet && hasPassed(error, time, lastHeard)) {
    return (
      <div class="notice plain" role="status">
        That met an outage, which is over.{' '}
        {mayApply ? 'It may have taken effect, and is safe to repeat.' : 'Try again.'}
      </div>
    );
  }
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
  /** The name under which what is typed is kept while the user is on another view. */
  readonly draft?: string;
  readonly isOff?: boolean;
}

function fieldsOf(form: HTMLFormElement | null): (HTMLInputElement | HTMLTextAreaElement)[] {
  return [...(form?.querySelectorAll<HTMLInputElement | HTMLTextAreaElement>('input, textarea') ?? [])];
}

/** A form that keeps what was typed when its command fails. If it takes the place of the button that opened it, it takes the focus too. */
export function Form({ submit, tone = 'primary', onSubmit, onCancel, draft, isOff, children }: FormProps): JSX.Element {
  const task = useTask();
  const form = useRef<HTMLFormElement>(null);
  const typed = draft === undefined ? undefined : kept<string[]>(`draft ${draft}`, []);
  useLayoutEffect(() => {
    for (const [index, field] of fieldsOf(form.current).entries()) field.value = typed?.value[index] ?? field.value;
    const focused = document.activeElement;
    if (onCancel && (focused === document.body || focused === form.current?.closest('article')))
      form.current?.querySelector<HTMLElement>('input, textarea, [type=button]')?.focus();
  }, []);
  const cancel = (): void => {
    if (onCancel) typed?.set([]);
    onCancel?.();
  };
  return (
    <form
      ref={form}
      class="form"
      onInput={() => typed?.set(fieldsOf(form.current).map(({ value }) => value))}
      onKeyDown={({ key }) => {
        if (key === 'Escape') cancel();
      }}
      onSubmit={(event) => {
        event.preventDefault();
        const data = new FormData(event.currentTarget);
        task.run(() => onSubmit((name) => (data.get(name) as string | null) ?? ''));
      }}
    >
      {children}
      <Problem error={task.error} />
      <div class="buttons">
        <SteadyButton class={tone} aria-busy={task.isBusy} disabled={isOff}>
          {submit}
        </SteadyButton>
        {onCancel && (
          <button type="button" onClick={cancel}>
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
