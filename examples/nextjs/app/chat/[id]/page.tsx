'use client';

import type { SessionMessage } from 'longloop/browser';
import { useSession } from 'longloop/react';
import { useParams } from 'next/navigation';
import { useState, type ReactNode } from 'react';

function Message({ role, parts, metadata }: SessionMessage): ReactNode {
  return (
    <article aria-label={role}>
      <b>{role === 'user' ? 'You' : 'Shop'}</b>
      {parts.map((part, index) => (
        <div key={index}>
          {part.type === 'text' && part.text}
          {part.type === 'file' && <a href={part.url}>{part.filename}</a>}
        </div>
      ))}
      {metadata?.error}
    </article>
  );
}

export default function Chat(): ReactNode {
  const { id } = useParams<{ id: string }>();
  const { messages, requests, state, error, send, decide, interrupt } = useSession({ api: '/api', id });
  const [refusal, setRefusal] = useState('');

  /** Shows why a command failed, and gives true if it did not. */
  async function attempt(command: Promise<unknown>): Promise<boolean> {
    const problem = await command.then(
      () => '',
      ({ message }: Error) => message,
    );
    setRefusal(problem);
    return problem === '';
  }

  async function submit(form: HTMLFormElement): Promise<void> {
    const data = new FormData(form);
    const [text, files] = [data.get('text') as string, (data.getAll('files') as File[]).filter(({ name }) => name)];
    form.reset();
    if (!(await attempt(send({ text, files })))) (form.elements.namedItem('text') as HTMLInputElement).value ||= text;
  }

  return (
    <main>
      {messages.map((message) => (
        <Message key={message.id} {...message} />
      ))}
      {requests.map(({ id, tool, input }) => (
        <p key={id}>
          Run {tool} with <code>{JSON.stringify(input)}</code>?{' '}
          <button onClick={() => void attempt(decide({ id, approved: true }))}>Approve</button>{' '}
          <button onClick={() => void attempt(decide({ id, approved: false }))}>Deny</button>
        </p>
      ))}
      <p role="status">{error?.message ?? (refusal || (state ?? 'loading'))}</p>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          void submit(event.currentTarget);
        }}
      >
        <input name="text" aria-label="Message" required />{' '}
        <input name="files" aria-label="Files" type="file" multiple />
        <button disabled={!state}>Send</button>{' '}
        <button type="button" disabled={state !== 'running'} onClick={() => void attempt(interrupt())}>
          Stop
        </button>
      </form>
      <a href={`/ai-sdk/${id}`}>The same chat with the AI SDK</a>
    </main>
  );
}
