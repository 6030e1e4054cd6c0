'use client';

import { Chat, useChat } from '@ai-sdk/react';
import { isToolUIPart, type UIMessage } from 'ai';
import { chatInit } from 'longloop/browser';
import { useParams } from 'next/navigation';
import { useEffect, useState, type ReactNode } from 'react';

function Conversation({ chat }: { chat: Chat<UIMessage> }): ReactNode {
  const { messages, status, error, sendMessage, addToolApprovalResponse } = useChat({ chat, resume: true });
  return (
    <main>
      {messages.map(({ id, role, parts }) => (
        <article key={id} aria-label={role}>
          <b>{role === 'user' ? 'You' : 'Shop'}</b>
          {parts.map((part, index) => (
            <div key={index}>
              {part.type === 'text' && part.text}
              {isToolUIPart(part) && part.state === 'approval-requested' && (
                <>
                  Run {part.type} with <code>{JSON.stringify(part.input)}</code>?{' '}
                  <button onClick={() => addToolApprovalResponse({ ...part.approval, approved: true })}>Approve</button>{' '}
                  <button onClick={() => addToolApprovalResponse({ ...part.approval, approved: false })}>Deny</button>
                </>
              )}
            </div>
          ))}
        </article>
      ))}
      <p role="status">{error?.message ?? status}</p>
      <form action={(data) => void sendMessage({ text: data.get('text') as string })}>
        <input name="text" aria-label="Message" required /> <button disabled={status === 'streaming'}>Send</button>
      </form>
    </main>
  );
}

export default function AiSdkChat(): ReactNode {
  const { id } = useParams<{ id: string }>();
  const [chat, setChat] = useState<Chat<UIMessage> | Error>();
  useEffect(() => {
    chatInit({ api: '/api', id }).then((init) => setChat(new Chat(init)), setChat);
  }, [id]);
  return chat instanceof Chat ? <Conversation chat={chat} /> : <p role="status">{chat?.message ?? 'loading'}</p>;
}
