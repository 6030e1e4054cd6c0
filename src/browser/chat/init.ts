// The directive stays in the declarations, so that they compile in a project that has not installed the AI SDK.
// eslint-disable-next-line @typescript-eslint/ban-ts-comment
/** @ts-ignore */
import type { ChatInit, ChatTransport, UIMessage } from 'ai';
import type { History } from '../../http/history.js';
import type { HandlerOptions } from '../../http/options.js';
import { Api, type ConnectOptions } from '../api.js';
import type { SessionCommands } from '../session.js';
import { Transport } from './transport.js';

export type ChatOptions = ConnectOptions & Pick<HandlerOptions, 'retriedText'>;

/** Loads a session's messages, and gives the options for the AI SDK's `Chat`, with two commands that a chat lacks. */
export async function chatInit<Message extends UIMessage = UIMessage>(
  options: ChatOptions,
): Promise<ChatInit<Message> & Pick<SessionCommands, 'answer' | 'interrupt'>> {
  const api = new Api(options);
  const transport = new Transport(api, await api.get<History>(api.path('/history')), options.retriedText ?? 'continue');
  return {
    id: options.id,
    messages: transport.history as unknown as Message[],
    transport: transport as unknown as ChatTransport<Message>,
    sendAutomaticallyWhen: ({ messages }) => transport.hasMoreToDo(messages),
    async answer(answer) {
      await api.post(api.path('/answer'), answer);
    },
    interrupt: () => api.post(api.path('/interrupt'), {}),
  };
}
