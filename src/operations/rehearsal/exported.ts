import type { Build } from '../../definition/loop/build.js';
import { abridge, errorText, wellFormedJson } from '../../messages/text.js';
import type { Message } from '../../messages/values.js';
import type { ConversationItem } from '../../context/conversation.js';
import { LongloopError } from '../../session/errors.js';
import { checkedConversation, decodeSourced, type ImportedMessage, type Sourced } from '../../session/log/imports.js';
import { present } from '../../session/present.js';
import { storedMessages } from '../fork/seeding.js';
import type { RehearseOptions } from './options.js';
import { perform, type Casting } from './perform.js';
import { playerOf, type Player } from './player.js';
import type { Rehearsal } from './report.js';
import { draw, shuffled, turnsToConsider, type Scene } from './scene.js';
import { withIds } from '../../context/attachment-ids.js';

/** An export holds only messages, so the caller says which loop, mode and context they belong to. */
export interface Exports {
  /** What `session.export()` wrote, by a name for the report. */
  readonly texts: ReadonlyMap<string, string>;
  /** Default: the loop's initial mode. */
  readonly mode?: string;
  readonly context?: unknown;
}

/** An export does not say which model made a turn, so each counts as another model's, and loses its replay data. */
const UNKNOWN_MODEL = { provider: '', name: '' };

/** A session that was exported while it waited ends in a turn whose calls lack results, which an import would refuse. */
function conversationOf(source: readonly Sourced[]): Message[] {
  const messages = source.map(decodeSourced);
  const last = messages.findLastIndex(({ role }) => role !== 'tool');
  if (last < 0) throw new Error('it holds no conversation. A failed export leaves an empty file.');
  return [...checkedConversation(source.slice(0, last)), ...messages.slice(last, last + 1)];
}

function conversationIn(name: string, text: string): Message[] {
  try {
    return wellFormedJson(conversationOf(storedMessages(text)));
  } catch (error) {
    throw new LongloopError('invalid_input', `${name}: ${errorText(error)}`);
  }
}

/** The system messages of an export are the loop's notes, which a session sends as tagged user text. */
function itemOf({ attachments, ...message }: ImportedMessage, offset: number, resultBytes: number): ConversationItem {
  if (message.role === 'tool')
    return { offset, attachments, message: { ...message, content: abridge(message.content, resultBytes) } };
  return { offset, message, ...(message.role === 'system' ? { note: 'briefing' } : { model: UNKNOWN_MODEL }) };
}

/** Rehearses exported sessions. It needs no server. The control is the old build, or else a retained loop of the name. */
export function rehearseExports(options: RehearseOptions, { texts, mode, context }: Exports): Promise<Rehearsal> {
  const conversations = Array.from(texts, ([name, text]) => ({ name, messages: conversationIn(name, text) }));
  const loop = options.loop ?? present(options.loops[0], 'loop').name;
  const retained = options.retained?.filter(({ name }) => name === loop).slice(0, 1) ?? [];
  const control = options.control ?? (retained.length > 0 ? { loops: retained } : undefined);

  const playersIn = async (build: Build): Promise<(session: string) => Player> => {
    const offer = await build.start(loop, undefined, undefined, () => context);
    return (sessionId) => playerOf(offer, mode ?? offer.pin.manifest.initialMode, { sessionId, context });
  };
  const cast = async ({ build, control: oldBuild, settings, notes }: Casting): Promise<Scene[]> => {
    if (mode !== undefined) (await build.start(loop, undefined, undefined, () => context)).resolve(mode);
    const [candidateFor, controlFor] = [await playersIn(build), oldBuild && (await playersIn(oldBuild))];
    const count = turnsToConsider(settings.sample, conversations.length);
    const scenesOf = ({ name: session, messages }: (typeof conversations)[number]): Scene[] => {
      if (control === undefined)
        notes.push({ session, text: 'No control: an export has no policy. Give the old build as the control.' });
      const players = { candidate: candidateFor(session), control: controlFor?.(session) };
      const scenes = messages.flatMap((message, offset): Scene[] => {
        if (!('turn' in message) || offset === 0) return [];
        const calls = message.turn.calls.map((call) => ({ name: call.name, arguments: call.arguments }));
        const seen: Scene['context'] = (resultBytes) =>
          Promise.resolve(
            messages.slice(0, offset).map((earlier, index) => withIds(itemOf(earlier, index, resultBytes))),
          );
        return [{ session, offset, recorded: { text: message.turn.text, calls }, ...players, context: seen }];
      });
      return scenes.slice(-count);
    };
    return draw(shuffled(conversations, settings.seed, ({ name }) => name).map(scenesOf), settings);
  };
  return perform({ ...options, control }, cast);
}
